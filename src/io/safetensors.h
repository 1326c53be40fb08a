// The safetensors format: an 8-byte length, a JSON header of that length, and the tensors' bytes.
#pragma once

#include <cstddef>
#include <filesystem>
#include <fstream>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "platform/files.h"
#include "quark/core/dtype.h"
#include "quark/core/shape.h"

namespace quark::io {

struct TensorSpec {
  std::string name;
  DType dtype = DType::kF32;
  Shape shape;
};

/// A mapped file. Its whole header is checked on opening; a tensor is read only when it is touched.
class SafetensorsFile {
 public:
  explicit SafetensorsFile(const std::filesystem::path& path);

  const std::filesystem::path& path() const { return path_; }
  /// In alphabetical order.
  std::vector<std::string> names() const;
  /// Nothing if the file lacks it. Throws if quark does not have its type.
  std::optional<TensorSpec> find(const std::string& name) const;
  /// Its bytes, which may lie at any address. They leave this process's memory with the last copy
  /// of the pointer, which may outlive this object.
  std::shared_ptr<const std::byte> read(const std::string& name) const;

  struct Entry {
    std::string type;
    Shape shape;
    size_t begin = 0;
    size_t end = 0;
  };

 private:
  std::filesystem::path path_;
  std::shared_ptr<const platform::MappedFile> file_;
  std::span<const std::byte> data_;
  std::map<std::string, Entry> entries_;
};

/// Writes a file a piece at a time, so that it need never be whole in memory.
class SafetensorsWriter {
 public:
  SafetensorsWriter(const std::filesystem::path& path, const std::vector<TensorSpec>& tensors);

  /// The next bytes of the tensors, in the order in which they were listed.
  void write(std::span<const std::byte> bytes);
  /// Throws unless every byte has reached the file.
  void finish();

 private:
  void check_stream() const;

  std::filesystem::path path_;
  std::ofstream file_;
  size_t bytes_left_ = 0;
};

}  // namespace quark::io
