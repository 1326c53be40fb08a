#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace quark {

/// Compiled kernels on disk, which any number of processes may share. It only ever saves time: a
/// damaged entry is compiled again, and a folder that cannot be written is done without.
class KernelCache {
 public:
  /// `compiler` names all that decides the result besides the source: driver, card and options.
  KernelCache(std::optional<std::filesystem::path> folder, std::string compiler);

  /// The binary for `source`, from the disk or else from `compile`.
  std::string get(std::string_view name, std::string_view source,
                  const std::function<std::string()>& compile) const;

 private:
  std::optional<std::filesystem::path> folder_;
  std::string compiler_;
};

}  // namespace quark
