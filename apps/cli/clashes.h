#pragma once

#include <filesystem>
#include <map>
#include <string>

namespace quark::cli {

/// Refuses a run that would write one file twice, or over a file that it reads, by whatever names.
/// An input is compared with the outputs so far. Each `who` names an option or a job.
class ClashCheck {
 public:
  void writes(const std::filesystem::path& path, const std::string& who);
  void reads(const std::filesystem::path& path, const std::string& who) const;

 private:
  /// Who writes the file, or the folder of frames that it would be one of.
  const std::string* writer_of(const std::filesystem::path& path) const;

  std::map<std::string, std::string> writers_;        // By their paths' identities.
  std::map<std::string, std::string> frame_writers_;  // By those of the folders.
};

}  // namespace quark::cli
