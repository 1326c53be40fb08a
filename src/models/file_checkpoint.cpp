#include "models/file_checkpoint.h"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "core/check.h"
#include "io/shard_index.h"
#include "models/fp8_weights.h"
#include "models/host_math.h"

namespace quark {
namespace {

/// What `torch.compile`, FSDP and activation checkpointing put around any module.
constexpr auto kWrappers = std::to_array<std::string_view>(
    {"_orig_mod.", "_fsdp_wrapped_module.", "_checkpoint_wrapped_module."});

std::string unwrapped(std::string name) {
  for (const std::string_view wrapper : kWrappers) {
    for (size_t at = name.find(wrapper); at != std::string::npos; at = name.find(wrapper, at))
      name.erase(at, wrapper.size());
  }
  return name;
}

bool ends_in(const std::string& name, std::string_view last_steps) {
  return name == last_steps || name.ends_with("." + std::string(last_steps));
}

bool begins_with_any(const std::string& name, std::span<const std::string> starts) {
  return std::ranges::any_of(starts, [&](const std::string& s) { return name.starts_with(s); });
}

}  // namespace

FileCheckpoint::FileCheckpoint(const std::filesystem::path& path, const std::string& landmark,
                               std::span<const std::string> unused)
    : path_(path) {
  const std::vector<Stored> all = open_files();
  std::vector<Stored> wanted = all;
  std::erase_if(wanted, [&](const Stored& each) { return begins_with_any(each.name, unused); });
  const std::string prefix = prefix_of(wanted, landmark);
  for (const Stored& tensor : all) {
    const bool is_hidden = begins_with_any(tensor.name, unused);
    std::string name = is_hidden ? tensor.name : unwrapped(tensor.name);
    if (!is_hidden && name.starts_with(prefix)) name.erase(0, prefix.size());
    // A hidden model may have the names that the wanted one gets.
    if (is_hidden && !prefix.empty()) name.insert(0, "unused ");
    const auto [place, is_first] = stored_.emplace(name, tensor);
    require(is_first, "{} has one tensor twice: as {} in {}, and as {} in {}", origin(),
            io::printable(place->second.name), to_utf8(place->second.file->path().filename()),
            io::printable(tensor.name), to_utf8(tensor.file->path().filename()));
    if (!is_hidden && !begins_with_any(name, unused)) weights_[name].values = &place->second;
  }
  attach_scales();
  hide_quantizers_notes();
}

std::vector<FileCheckpoint::Stored> FileCheckpoint::open_files() {
  if (io::is_shard_index(path_)) {
    const io::ShardIndex index = io::read_shard_index(path_);
    std::map<std::string, const io::SafetensorsFile*> shards;
    for (const std::string& name : index.shards)
      shards[name] = &files_.emplace_back(path_.parent_path() / path_from_utf8(name));
    for (const auto& [tensor, shard] : index.shard_of_tensor) {
      require(shards[shard]->entries().contains(tensor),
              "{} lists {} in {}, which lacks it: check that they were saved together", origin(),
              io::printable(tensor), io::printable(shard));
    }
  } else {
    files_.emplace_back(path_);
  }
  std::vector<Stored> all;
  for (const io::SafetensorsFile& file : files_) {
    for (const auto& [name, entry] : file.entries()) all.push_back({&file, name});
    require(std::ssize(all) <= io::kMaxTensors, "{} has more than the limit of {} tensors",
            origin(), io::kMaxTensors);
  }
  return all;
}

std::string FileCheckpoint::prefix_of(const std::vector<Stored>& all,
                                      const std::string& landmark) const {
  std::set<std::string> prefixes;
  for (const Stored& tensor : all) {
    const std::string name = unwrapped(tensor.name);
    if (!landmark.empty() && ends_in(name, landmark))
      prefixes.insert(name.substr(0, name.size() - landmark.size()));
  }
  // Beside a model without a prefix, the others' tensors are simply left over.
  if (prefixes.empty() || prefixes.contains("")) return "";
  require(prefixes.size() == 1,
          "{} holds several models, under {} and {}: list the prefixes of those that you do not "
          "want under unused_tensors in config.yaml",
          origin(), io::printable(*prefixes.begin()), io::printable(*prefixes.rbegin()));
  return *prefixes.begin();
}

void FileCheckpoint::attach_scales() {
  for (const std::string& name : names()) {
    for (const ScaledSpelling& spelling : kScaledSpellings) {
      if (!name.ends_with(spelling.scale) || !weights_.contains(name)) continue;
      const std::string stem = name.substr(0, name.size() - spelling.scale.size());
      const std::string plain = stem + std::string(spelling.plain);
      const auto values = weights_.find(stem + std::string(spelling.values));
      // A scale that stays unattached is refused as left over.
      if (values == weights_.end() || values->second.scale != nullptr ||
          (values->first != plain && weights_.contains(plain))) {
        continue;
      }
      Weight weight = values->second;
      const Stored& scale = *weights_.at(name).values;
      if (is_fp8(weight.values->entry().type)) {
        weight.scale = &scale;
        check_scale_shape(weight.values->entry().shape, scale.entry().shape,
                          fmt::format("{}: tensor {}", origin(), io::printable(scale.name)));
      } else {
        // Tools write ones for layers that they leave alone. Others may have been applied already.
        const Tensor factors =
            to_f32(read_stored(scale).reshape({element_count(scale.entry().shape)}));
        if (!std::ranges::all_of(values_of(factors), [](float x) { return x == 1; })) continue;
      }
      weights_.erase(values);
      weights_.erase(name);
      weights_[plain] = weight;
    }
  }
}

void FileCheckpoint::hide_quantizers_notes() {
  for (const io::SafetensorsFile& file : files_)
    check_quantizer_metadata(file.metadata(), origin());
  std::erase_if(weights_, [&](const auto& item) {
    const std::string& name = item.first;
    const Stored& stored = *item.second.values;
    if (ends_in(name, kLayerSettings)) {
      const std::string what = fmt::format("{}: tensor {}", origin(), io::printable(stored.name));
      require(stored.entry().bytes() <= kMaxLayerSettingsBytes, "{} is too long for settings",
              what);
      std::string text(stored.entry().bytes(), '\0');
      read_bytes(stored, std::as_writable_bytes(std::span(text)));
      check_layer_settings(text, what);
      return true;
    }
    return std::ranges::any_of(kBookkeeping, [&](auto last) { return ends_in(name, last); });
  });
}

std::vector<std::string> FileCheckpoint::names() const {
  std::vector<std::string> all;
  for (const auto& [name, weight] : weights_) all.push_back(name);
  return all;
}

std::optional<io::TensorSpec> FileCheckpoint::find(const std::string& name) const {
  const auto found = weights_.find(name);
  if (found == weights_.end()) return std::nullopt;
  const Stored& stored = *found->second.values;
  const bool widens = is_fp8(stored.entry().type);
  return io::TensorSpec{name, widens ? DType::kF32 : stored.file->find(stored.name)->dtype,
                        stored.entry().shape};
}

Tensor FileCheckpoint::read(const std::string& name) const {
  const Weight& weight = weights_.at(spec(name).name);
  return is_fp8(weight.values->entry().type) ? read_fp8(weight) : read_stored(*weight.values);
}

Tensor FileCheckpoint::read_stored(const Stored& stored) const {
  const io::TensorSpec found = *stored.file->find(stored.name);
  Tensor tensor = Tensor::empty(host_device(), found.dtype, found.shape);
  read_bytes(stored, {tensor.address(), found.bytes()});
  return tensor;
}

Tensor FileCheckpoint::read_fp8(const Weight& weight) const {
  const io::SafetensorsFile::Entry& entry = weight.values->entry();
  std::vector<std::byte> codes(entry.bytes());
  read_bytes(*weight.values, codes);
  return widen_fp8(codes, entry.type, entry.shape,
                   weight.scale != nullptr ? read_stored(*weight.scale) : Tensor(),
                   fmt::format("{}: tensor {}", origin(), io::printable(weight.values->name)));
}

void FileCheckpoint::read_bytes(const Stored& stored, std::span<std::byte> into) const {
  stored.file->read(stored.name, into);
  std::unique_lock lock(mutex_);
  if (stored.digest) return;
  lock.unlock();
  const io::Digest digest = io::digest_of(into);
  lock.lock();
  stored.digest = digest;
}

std::string FileCheckpoint::identity() const {
  const auto known_digest = [&](const Stored& stored) {
    const std::scoped_lock lock(mutex_);
    return stored.digest;
  };
  std::string text;
  for (const auto& [name, stored] : stored_) {
    if (!known_digest(stored)) {
      std::vector<std::byte> bytes(stored.entry().bytes());
      read_bytes(stored, bytes);
    }
    text += fmt::format("{} {} {}\n", name, stored.entry().type, io::to_hex(*known_digest(stored)));
  }
  return text;
}

}  // namespace quark
