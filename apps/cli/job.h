#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace quark::cli {

/// A step is a fifteenth of a second in the published models.
inline constexpr int kDefaultSteps = 60;

/// One rollout: what `generate`'s options say, or an entry of its list of jobs.
struct Job {
  using Path = std::optional<std::filesystem::path>;

  std::string name;  // In a list: its first output, as it is spelled there.
  Path load_state;
  Path image;
  Path controls;
  std::optional<int> steps;
  std::optional<uint64_t> seed;

  Path output;
  Path latents;
  Path save_state;
  bool gathers_latents = false;  // `latents` is a piece of the file that its list gathers.

  std::vector<std::filesystem::path> outputs() const;
  std::vector<std::filesystem::path> inputs() const;
};

/// A JSON list of jobs, or one job on each line. Their paths start from the file's folder, and
/// `defaults` has the inputs that they leave out.
std::vector<Job> read_jobs(const std::filesystem::path& file, const Job& defaults);

}  // namespace quark::cli
