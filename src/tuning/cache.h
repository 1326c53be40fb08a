// What `quark tune` and the other trials of a card have found, in a JSON file for each card, target
// and driver.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "platform/staging.h"
#include "runtime/device.h"
#include "tuning/search_space.h"

namespace quark::tuning {

/// Throws an `InputError` if this user has no cache folder.
std::filesystem::path choices_path(const DeviceInfo& device);

/// Choices only ever change speed, so a file that is missing or damaged counts as empty.
Choices read_choices(const DeviceInfo& device);

/// Adds to what the file has. An empty choice removes its problem, which then follows the default.
void write_choices(const DeviceInfo& device, const Choices& choices);

/// Other answers share that file. They last until quark's kernels change.
class Answers {
 public:
  explicit Answers(DeviceInfo device);

  /// Empty if there is none.
  std::string find(const std::string& question) const;
  /// False if the cache cannot be written.
  bool keep(const std::string& question, const std::string& answer) const;
  /// Waits until no other process is at a trial, and keeps them out from then on.
  void begin_trial(const Notify& notify);

 private:
  DeviceInfo device_;
  std::optional<platform::Claim> turn_;
};

}  // namespace quark::tuning
