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
#include <string_view>
#include <vector>

#include "platform/files.h"
#include "quark/core/dtype.h"
#include "quark/core/shape.h"

namespace quark::io {

inline constexpr int64_t kMaxTensors = 200'000;

struct TensorSpec {
  std::string name;
  DType dtype = DType::kF32;
  Shape shape;

  size_t bytes() const { return element_count(shape) * size_of(dtype); }
};

using Metadata = std::map<std::string, std::string>;

/// The whole header is checked on opening, and a tensor is read when it is asked for.
class SafetensorsFile {
 public:
  explicit SafetensorsFile(const std::filesystem::path& path);

  /// A file's contents, which must outlive this. Errors name `origin`, and end with `remedy`.
  SafetensorsFile(std::span<const std::byte> contents, std::string_view origin,
                  std::string_view remedy);

  const std::filesystem::path& path() const { return path_; }
  const Metadata& metadata() const { return metadata_; }
  /// In alphabetical order.
  std::vector<std::string> names() const;
  /// Nothing if the file lacks it. Throws if quark does not have its type.
  std::optional<TensorSpec> find(const std::string& name) const;
  /// Its bytes, which may lie at any address. A file's may outlive this object.
  std::shared_ptr<const std::byte> read(const std::string& name) const;
  /// Fills `into` with its bytes from `offset` on.
  void read(const std::string& name, std::span<std::byte> into, size_t offset = 0) const;

  struct Entry {
    std::string type;
    Shape shape;
    size_t begin = 0;
    size_t end = 0;

    size_t bytes() const { return end - begin; }
  };
  /// As the header has them, whatever their types.
  const std::map<std::string, Entry>& entries() const { return entries_; }

 private:
  void parse(size_t size, std::string_view remedy);
  const Entry& entry(const std::string& name) const;

  std::filesystem::path path_;
  std::optional<platform::InputFile> file_;
  std::span<const std::byte> contents_;  // If there is no file.
  size_t data_offset_ = 0;
  std::map<std::string, Entry> entries_;
  Metadata metadata_;
};

/// A name from a file, quoted and cut to fit a message of one line.
std::string printable(const std::string& text);

/// What comes before the bytes of these tensors, if they follow in this order.
std::string safetensors_header(const std::vector<TensorSpec>& tensors,
                               const Metadata& metadata = {});

/// Writes a file a piece at a time, so that it need never be whole in memory.
class SafetensorsWriter {
 public:
  SafetensorsWriter(const std::filesystem::path& path, const std::vector<TensorSpec>& tensors,
                    const Metadata& metadata = {});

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
