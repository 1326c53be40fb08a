// What a Waypoint checkpoint holds, and under which names.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "io/config.h"
#include "models/checkpoint.h"

namespace quark::waypoint {

using io::Config;

inline constexpr int64_t kFourierFeatures = 512;
/// A tensor that every checkpoint has, under this name in both spellings.
inline constexpr const char* kLandmark = "unpatchify.bias";

/// "transformer.blocks.<layer>.<name>"
std::string in_block(int64_t layer, std::string_view name);

/// The tensors' names and shapes, as the published model.safetensors has them.
std::map<std::string, Shape> published_shapes(const Config& config);

/// Shows a checkpoint of either spelling as a published one.
class PublishedView {
 public:
  /// Checks every tensor's name, type and shape, and that none is left over, so that nothing is
  /// loaded from a wrong file.
  PublishedView(const Checkpoint& checkpoint, const Config& config);

  /// In the published shape, but with any strides. The exception is "unpatchify.bias", which may
  /// have a value for each element of a patch and not for each channel.
  Tensor read(const std::string& name) const;
  /// A type that holds, without rounding, every matrix that a step multiplies by.
  DType matrix_type() const;

  /// Where a published tensor may lie.
  struct Place {
    std::string name;
    Shape shape;
    std::function<Tensor(const Tensor&)> view;  // Null if the stored tensor is the published one.
  };

 private:
  const Checkpoint& checkpoint_;
  std::map<std::string, Place> places_;
  std::map<std::string, Tensor> shared_;  // Stored once for many layers, and so read once.
};

}  // namespace quark::waypoint
