#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "io/safetensors.h"
#include "quark/runtime/tensor.h"

namespace quark {

/// Named tensors to load a model from. Any thread may read.
class Checkpoint {
 public:
  virtual ~Checkpoint() = default;

  /// What to call it in a message.
  virtual std::string origin() const = 0;
  virtual std::vector<std::string> names() const = 0;
  virtual std::optional<io::TensorSpec> find(const std::string& name) const = 0;
  /// A contiguous tensor on `host_device()`.
  virtual Tensor read(const std::string& name) const = 0;
  /// Text that differs if any tensor does. Saved worlds hold its digest, so it must never change.
  virtual std::string identity() const = 0;

  /// Like `find`, but a missing tensor is an error.
  io::TensorSpec spec(const std::string& name) const;
  /// Throws unless there is such a tensor, of floats.
  void expect(const std::string& name, const Shape& shape) const;
  /// Throws if there is any other tensor, since a model that ignored it might compute another
  /// thing.
  void require_only(const std::function<bool(const std::string& name)>& is_known) const;
};

}  // namespace quark
