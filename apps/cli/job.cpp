#include "job.h"

#include <algorithm>
#include <array>
#include <sstream>
#include <utility>

#include "core/check.h"
#include "core/utf8.h"
#include "io/controls.h"
#include "io/json.h"
#include "io/safetensors.h"
#include "io/text.h"
#include "platform/files.h"

namespace quark::cli {
namespace {

namespace fs = std::filesystem;

using Json = nlohmann::json;

constexpr size_t kMaxListBytes = size_t{64} << 20;
// As many jobs as one file of latents can hold.
constexpr io::JsonLimits kListLimits = {.depth = 3,
                                        .entries = io::kMaxTensors,
                                        .values = 10 * io::kMaxTensors,
                                        .allows_comments = true};
constexpr io::JsonLimits kLineLimits = {
    .depth = 2, .entries = 16, .values = 16, .allows_comments = true};

constexpr auto kPathFields = std::to_array<std::pair<std::string_view, Job::Path Job::*>>({
    {"output", &Job::output},
    {"latents", &Job::latents},
    {"save_state", &Job::save_state},
    {"image", &Job::image},
    {"controls", &Job::controls},
    {"load_state", &Job::load_state},
});

Json parse(const std::string& text, const io::JsonLimits& limits, const std::string& origin) {
  try {
    return io::parse_json(text, limits);
  } catch (const InputError& error) {
    fail("{} {}", origin, error.what());
  }
}

Json entries_of(const fs::path& file) {
  const std::string text = io::decode_text(platform::read_file(file, kMaxListBytes));
  const size_t first = text.find_first_not_of(" \t\r\n");
  if (first != std::string::npos && text[first] != '{')
    return parse(text, kListLimits, to_utf8(file));
  Json entries = Json::array();
  std::istringstream lines(text);
  int number = 1;
  for (std::string line; std::getline(lines, line); ++number) {
    if (line.find_first_not_of(" \t\r") == std::string::npos) continue;
    require(std::ssize(entries) < kListLimits.entries, "{} has more than the limit of {} entries",
            to_utf8(file), kListLimits.entries);
    entries.push_back(
        parse(line, kLineLimits, fmt::format("line {} of {}", number, to_utf8(file))));
  }
  return entries;
}

Job job_of(const Json& entry, const fs::path& folder, Job job) {
  require(entry.is_object(), "it must be an object, such as {{\"output\": \"a.mp4\"}}");
  for (const auto& item : entry.items()) {
    const std::string& key = item.key();
    const Json& value = item.value();
    const auto field =
        std::ranges::find(kPathFields, key, [](const auto& pair) { return pair.first; });
    if (field != kPathFields.end()) {
      require(value.is_string() && value != "", "{} must be a path", key);
      job.*field->second = folder / path_from_utf8(value.get<std::string>());
    } else if (key == "steps") {
      require(value.is_number() && value >= 1 && value <= io::kMaxScriptSteps &&
                  value == value.get<int>(),
              "steps must be a whole number from 1 to {}", io::kMaxScriptSteps);
      job.steps = value.get<int>();
    } else if (key == "seed") {
      require(value.is_number_unsigned(), "seed must be a whole number from 0 to {}", UINT64_MAX);
      job.seed = value.get<uint64_t>();
    } else {
      fail(
          "unknown field {:.40}: a job has output, latents, save_state, image, controls, "
          "load_state, steps and seed",
          Json(key).dump());
    }
  }
  require(!job.outputs().empty(), "it needs an output, latents or save_state");
  job.name = entry.value("output", entry.value("latents", entry.value("save_state", "")));
  return job;
}

std::vector<fs::path> those_given(std::initializer_list<Job::Path> all) {
  std::vector<fs::path> paths;
  for (const Job::Path& path : all) {
    if (path) paths.push_back(*path);
  }
  return paths;
}

}  // namespace

std::vector<fs::path> Job::outputs() const { return those_given({output, latents, save_state}); }

std::vector<fs::path> Job::inputs() const { return those_given({load_state, image, controls}); }

std::vector<Job> read_jobs(const fs::path& file, const Job& defaults) {
  Job inputs = defaults;
  inputs.latents.reset();
  std::vector<Job> jobs;
  for (const Json& entry : entries_of(file)) {
    try {
      jobs.push_back(job_of(entry, file.parent_path(), inputs));
    } catch (const InputError& error) {
      fail("{}: job {}: {}", to_utf8(file), jobs.size() + 1, error.what());
    }
  }
  require(!jobs.empty(), "{} has no jobs", to_utf8(file));
  return jobs;
}

}  // namespace quark::cli
