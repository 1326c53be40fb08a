#include "tuning/cache.h"

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>

#include "core/check.h"
#include "kernels_digest.h"
#include "platform/environment.h"
#include "platform/files.h"
#include "platform/staging.h"

namespace quark::tuning {

constexpr std::string_view kStamp = QUARK_KERNELS_DIGEST " ";

std::filesystem::path choices_path(const DeviceInfo& device) {
  const std::optional<std::filesystem::path> root = platform::cache_directory();
  if (!root) fail("there is no cache folder to keep the tuning in: set QUARK_CACHE_DIR");
  const ir::Target target = device.target.value_or(ir::Target());
  std::string name =
      fmt::format("{} {} {} {}", device.name, target.name(), target.multiprocessors, device.driver);
  std::ranges::replace_if(name, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  return *root / "tuning" / (name + ".json");
}

Choices read_choices(const DeviceInfo& device) {
  constexpr size_t kLargestFile = size_t{16} << 20;
  try {
    return nlohmann::json::parse(platform::read_file(choices_path(device), kLargestFile))
        .get<Choices>();
  } catch (const InputError&) {
    return {};
  } catch (const nlohmann::json::exception&) {
    return {};
  }
}

void write_choices(const DeviceInfo& device, const Choices& choices) {
  const std::filesystem::path path = choices_path(device);
  std::error_code ignored;  // The write then says what is wrong.
  std::filesystem::create_directories(path.parent_path(), ignored);
  const platform::Claim turn(path, [] {});  // Or two tuners would lose one's choices.
  Choices all = choices;
  all.merge(read_choices(device));
  std::erase_if(all, [](const auto& entry) { return entry.second.empty(); });
  platform::write_file(path, nlohmann::json(all).dump(2) + "\n");
}

Answers::Answers(DeviceInfo device) : device_(std::move(device)) {}

std::string Answers::find(const std::string& question) const {
  const std::string answer = read_choices(device_)[question];
  return answer.starts_with(kStamp) ? answer.substr(kStamp.size()) : "";
}

bool Answers::keep(const std::string& question, const std::string& answer) const try {
  write_choices(device_, {{question, std::string(kStamp) + answer}});
  return true;
} catch (const Error&) {
  return false;
}

void Answers::begin_trial(const Notify& notify) {
  try {
    const std::filesystem::path path = choices_path(device_).replace_extension("trial");
    std::error_code ignored;
    std::filesystem::create_directories(path.parent_path(), ignored);
    turn_.emplace(path, [&] {
      if (notify) notify("waiting for another process, which is measuring this card");
    });
  } catch (const InputError&) {
    turn_.reset();  // Without a cache there is no answer to wait for.
  }
}

}  // namespace quark::tuning
