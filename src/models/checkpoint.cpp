#include "models/checkpoint.h"

#include <utility>

#include "core/check.h"

namespace quark {

io::TensorSpec Checkpoint::spec(const std::string& name) const {
  std::optional<io::TensorSpec> found = find(name);
  if (!found) fail("{} has no tensor '{}': check that it is the right file", origin(), name);
  return std::move(*found);
}

void Checkpoint::expect(const std::string& name, const Shape& shape) const {
  const io::TensorSpec found = spec(name);
  require(is_float(found.dtype), "{}: tensor '{}' must be bf16, f16, f32 or fp8, but is {}",
          origin(), name, name_of(found.dtype));
  require(found.shape == shape,
          "{}: tensor '{}' has the shape {}, but {} is needed: check that it belongs with this "
          "config.yaml",
          origin(), name, to_string(found.shape), to_string(shape));
}

void Checkpoint::require_only(const std::function<bool(const std::string&)>& is_known) const {
  std::vector<std::string> others = names();
  std::erase_if(others, is_known);
  if (others.empty()) return;
  fail(
      "{} has the tensor {}{}, which quark would not apply: check that it belongs with this "
      "config.yaml, and merge any adapter or smoothing into the weights. If inference does not use "
      "it, list it under unused_tensors in config.yaml",
      origin(), io::printable(others.front()),
      others.size() > 1 ? fmt::format(" and {} more", others.size() - 1) : "");
}

}  // namespace quark
