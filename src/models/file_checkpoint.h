#pragma once

#include <filesystem>
#include <list>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "core/utf8.h"
#include "io/digest.h"
#include "models/checkpoint.h"

namespace quark {

/// A checkpoint as training and quantising tools save it, shown as a plain one: shards are joined,
/// wrappers' prefixes dropped, and fp8 weights multiplied by their scales.
class FileCheckpoint final : public Checkpoint {
 public:
  /// `path` is a safetensors file, or the index of its shards. Whatever comes before `landmark` in
  /// a name is a prefix. Tensors whose names begin with one of `unused` are hidden.
  explicit FileCheckpoint(const std::filesystem::path& path, const std::string& landmark = {},
                          std::span<const std::string> unused = {});

  std::string origin() const override { return to_utf8(path_); }
  std::vector<std::string> names() const override;
  std::optional<io::TensorSpec> find(const std::string& name) const override;
  Tensor read(const std::string& name) const override;
  /// It is quick once the tensors have been read, since they are hashed while they are in memory.
  std::string identity() const override;

 private:
  struct Stored {
    const io::SafetensorsFile* file = nullptr;
    std::string name;  // As the file spells it.
    mutable std::optional<io::Digest> digest;

    const io::SafetensorsFile::Entry& entry() const { return file->entries().at(name); }
  };
  struct Weight {
    const Stored* values = nullptr;
    const Stored* scale = nullptr;
  };

  std::vector<Stored> open_files();
  std::string prefix_of(const std::vector<Stored>& all, const std::string& landmark) const;
  void attach_scales();
  void hide_quantizers_notes();

  Tensor read_stored(const Stored& stored) const;
  Tensor read_fp8(const Weight& weight) const;
  void read_bytes(const Stored& stored, std::span<std::byte> into) const;

  std::filesystem::path path_;
  std::list<io::SafetensorsFile> files_;
  std::map<std::string, Stored> stored_;   // Every tensor, hidden ones too.
  std::map<std::string, Weight> weights_;  // What is shown.
  mutable std::mutex mutex_;               // For the digests.
};

}  // namespace quark
