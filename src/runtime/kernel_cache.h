#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace quark {

/// Compiled kernels on disk, which any number of processes may share. It only ever saves time: a
/// damaged entry is compiled again, and a folder that cannot be written is done without. When it
/// outgrows `max_bytes`, the entries that have gone unused for longest are removed.
class KernelCache {
 public:
  /// `compiler` names all that decides the result besides the source: driver, card and options.
  KernelCache(std::optional<std::filesystem::path> folder, std::string compiler,
              uint64_t max_bytes = uint64_t{1} << 30);

  /// The binary for `source`, from the disk or else from `compile`.
  std::string get(std::string_view name, std::string_view source,
                  const std::function<std::string()>& compile) const;

 private:
  void count_written(uint64_t bytes) const;

  std::optional<std::filesystem::path> folder_;
  std::string compiler_;
  uint64_t max_bytes_;
  mutable std::atomic<int64_t> until_trim_ = 0;  // In bytes.
};

}  // namespace quark
