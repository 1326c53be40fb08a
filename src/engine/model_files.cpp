#include "engine/model_files.h"

#include <algorithm>
#include <optional>
#include <system_error>
#include <vector>

#include "core/check.h"
#include "core/utf8.h"
#include "io/shard_index.h"
#include "platform/environment.h"
#include "platform/file_system.h"
#include "platform/files.h"
#include "quark/engine/model.h"

namespace quark {
namespace {

namespace fs = std::filesystem;
using platform::is_present;

constexpr const char* kPublishedAutoencoder = "taehv1_5";

fs::file_status status_of(const fs::path& path) {
  std::error_code ignored;
  return fs::status(path, ignored);
}

/// In alphabetical order, and none if `folder` cannot be listed.
std::vector<fs::path> entries_of(const fs::path& folder) {
  std::error_code ignored;
  std::vector<fs::path> entries = platform::list_folder(folder, ignored);
  std::ranges::sort(entries);
  return entries;
}

/// A safetensors file, or a folder with one.
std::optional<fs::path> autoencoder_at(const fs::path& path) {
  if (!fs::is_directory(status_of(path))) {
    return path.extension() == ".safetensors" && is_present(path) ? std::optional(path)
                                                                  : std::nullopt;
  }
  const fs::path usual = engine::kAutoencoderFile;
  for (const fs::path& candidate : {path / usual, path / usual.filename()}) {
    if (is_present(candidate)) return candidate;
  }
  std::vector<fs::path> files = entries_of(path);
  std::erase_if(files, [](const fs::path& file) { return file.extension() != ".safetensors"; });
  require(files.size() <= 1, "ae_uri names {}, which has {} safetensors files: name one of them",
          to_utf8(path), files.size());
  return files.empty() ? std::nullopt : std::optional(files.front());
}

fs::path index_for(fs::path weights) { return weights.concat(io::kShardIndexSuffix); }

/// The index that lists `file`, or else `file`.
fs::path whole_of(const fs::path& file) {
  for (const fs::path& entry : entries_of(file.has_parent_path() ? file.parent_path() : ".")) {
    const std::string name = to_utf8(entry.filename());
    if (name.ends_with(std::string(".safetensors") + io::kShardIndexSuffix) &&
        !name.starts_with('.') &&
        io::read_shard_index(entry).shards.contains(to_utf8(file.filename()))) {
      return entry;
    }
  }
  return file;
}

}  // namespace

engine::ModelFiles::ModelFiles(const fs::path& path) : folder_(path) {
  const fs::file_status status = status_of(path);
  require(status.type() != fs::file_type::not_found, "the model folder {} does not exist",
          to_utf8(path));
  if (fs::is_regular_file(status)) {
    folder_ = path.has_parent_path() ? path.parent_path() : ".";
    const std::string extension = lower_case(to_utf8(path.extension()));
    if (extension == ".yaml" || extension == ".yml") {
      config_ = path;
      return;
    }
    require(extension != ".json" || io::is_shard_index(path),
            "{} is neither a model's {} nor its weights: name one of those, or their folder",
            to_utf8(path), kConfigFile);
    named_weights_ = whole_of(path);
  }
  const fs::path diffusers = kDiffusersFile;
  const fs::path inside = fs::absolute(folder_ / "").lexically_normal().parent_path();
  if (!is_present(folder_ / kConfigFile) && inside.filename() == diffusers.parent_path()) {
    if (named_weights_.empty()) {
      named_weights_ = folder_ / diffusers.filename();
      if (!is_present(named_weights_)) named_weights_ = index_for(named_weights_);
    }
    folder_ /= "..";
  }
  config_ = folder_ / kConfigFile;
  require(is_present(config_), "{} is missing: fetch it {}", to_utf8(config_), kFetchAdvice);
}

fs::path engine::ModelFiles::transformer() const {
  if (!named_weights_.empty()) return named_weights_;
  for (const fs::path& file : {folder_ / kTransformerFile, folder_ / kDiffusersFile}) {
    if (is_present(file)) return file;
    if (is_present(index_for(file))) return index_for(file);
  }
  for (const fs::path& entry : entries_of(folder_)) {
    if (entry.extension() != ".safetensors") continue;
    require(to_utf8(entry.filename()).find("-of-") == std::string::npos,
            "{} is a shard, but the index {} is missing: fetch it too", to_utf8(entry),
            to_utf8(folder_ / kShardIndexFile));
    fail("{} is missing: if {} has the weights, name that file as the model",
         to_utf8(folder_ / kTransformerFile), to_utf8(entry));
  }
  fail("{} is missing: fetch it {}", to_utf8(folder_ / kTransformerFile), kFetchAdvice);
}

bool engine::ModelFiles::is_diffusers_copy() const {
  return to_utf8(transformer().filename()).starts_with(to_utf8(fs::path(kDiffusersFile).stem()));
}

std::vector<fs::path> engine::ModelFiles::weights(const std::string& ae_uri) const {
  std::vector<fs::path> files = {transformer()};
  if (io::is_shard_index(files.front())) {
    const fs::path beside = files.front().parent_path();
    for (const std::string& shard : io::read_shard_index(files.front()).shards)
      files.push_back(beside / path_from_utf8(shard));
  }
  files.push_back(find_autoencoder(folder_, ae_uri));
  return files;
}

fs::path engine::find_autoencoder(const fs::path& folder, const std::string& ae_uri) {
  if (!ae_uri.empty()) {
    for (const fs::path& path : {folder / path_from_utf8(ae_uri), path_from_utf8(ae_uri)}) {
      if (const std::optional<fs::path> file = autoencoder_at(path)) return *file;
    }
    // A name on the Hub never ends so, and a mistyped path must not quietly load other weights.
    require(!ae_uri.ends_with(".safetensors"), "{}: ae_uri names {}, which does not exist",
            to_utf8(folder / kConfigFile), ae_uri);
  }
  // What stands in for it below is the published autoencoder, and no one's own.
  if (!ae_uri.empty() && ae_uri.find(kPublishedAutoencoder) == std::string::npos) {
    const bool is_local = fs::is_regular_file(status_of(folder / path_from_utf8(ae_uri))) ||
                          fs::is_regular_file(status_of(path_from_utf8(ae_uri)));
    require(!is_local && is_present(folder / kAutoencoderFile),
            "{}: ae_uri names {}, which is not a safetensors file on this machine: save that "
            "autoencoder as one, and set ae_uri to its path",
            to_utf8(folder / kConfigFile), ae_uri);
  }
  std::vector<fs::path> holders =
      entries_of(folder / "../../../models--Overworld--Waypoint-1.5-1B/snapshots");
  holders.insert(holders.begin(), {folder, folder / "../Waypoint-1.5-1B"});
  for (const fs::path& holder : holders) {
    if (is_present(holder / kAutoencoderFile)) return holder / kAutoencoderFile;
  }
  fail(
      "the autoencoder {} is missing: copy it from Overworld/Waypoint-1.5-1B, or set ae_uri in "
      "config.yaml to its path",
      to_utf8(folder / kAutoencoderFile));
}

fs::path demo_model_folder() {
  // As far as from <prefix>/lib/<triplet>/libquark.so, or <checkout>/build/<preset>/bin/quark.
  constexpr int kLevels = 4;
  const fs::path module = platform::module_path();
  fs::path root = module;
  for (int level = 0; level < kLevels; ++level) {
    root = root.parent_path();
    for (const char* place : {"share/quark/models/demo", "models/demo"}) {
      if (is_present(root / place / engine::kConfigFile)) return root / place;
    }
  }
  fail("cannot find the demo model near {}: install quark again, or name a model folder",
       to_utf8(module));
}

}  // namespace quark
