#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "io/safetensors.h"
#include "quark/runtime/tensor.h"

namespace quark {

/// Named tensors to load a model from. Any thread may read.
class Checkpoint {
 public:
  virtual ~Checkpoint() = default;

  /// What to call it in a message.
  virtual std::string origin() const = 0;
  virtual std::optional<io::TensorSpec> find(const std::string& name) const = 0;
  /// A contiguous tensor on `host_device()`, aligned as ops require. It must not be written.
  virtual Tensor read(const std::string& name) const = 0;

  /// Like `find`, but a missing tensor is an error.
  io::TensorSpec spec(const std::string& name) const;
  /// Throws unless there is such a tensor, of floats.
  void expect(const std::string& name, const Shape& shape) const;
};

class FileCheckpoint final : public Checkpoint {
 public:
  explicit FileCheckpoint(const std::filesystem::path& path) : file_(path) {}

  std::string origin() const override { return file_.path().string(); }
  std::optional<io::TensorSpec> find(const std::string& name) const override {
    return file_.find(name);
  }
  Tensor read(const std::string& name) const override;

 private:
  io::SafetensorsFile file_;
};

}  // namespace quark
