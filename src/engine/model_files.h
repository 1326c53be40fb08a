// Where a model's files lie.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace quark::engine {

inline constexpr const char* kConfigFile = "config.yaml";
inline constexpr const char* kTransformerFile = "model.safetensors";
inline constexpr const char* kShardIndexFile = "model.safetensors.index.json";
inline constexpr const char* kAutoencoderFile = "vae/diffusion_pytorch_model.safetensors";
/// diffusers' copy of the transformer.
inline constexpr const char* kDiffusersFile = "transformer/diffusion_pytorch_model.safetensors";

/// A model as a user names it: by its folder, or by its config or its weights in there.
class ModelFiles {
 public:
  /// Throws an `InputError` that says why, if `path` is none of those.
  explicit ModelFiles(const std::filesystem::path& path);

  const std::filesystem::path& folder() const { return folder_; }
  const std::filesystem::path& config() const { return config_; }
  /// A safetensors file, or the index of its shards. Throws if there is none.
  std::filesystem::path transformer() const;
  bool is_diffusers_copy() const;

  /// The files with the transformer's weights, an index too, and then the autoencoder's.
  std::vector<std::filesystem::path> weights(const std::string& ae_uri) const;

 private:
  std::filesystem::path folder_;
  std::filesystem::path config_;
  std::filesystem::path named_weights_;
};

/// What `ae_uri` names, if that is on this disk; else the folder's own; else the 720p model's, if
/// that lies beside the folder or in the same Hugging Face cache.
std::filesystem::path find_autoencoder(const std::filesystem::path& folder,
                                       const std::string& ae_uri);

/// Goes on from the name of what is missing.
inline constexpr const char* kFetchAdvice =
    "from the model's repository, as with 'quark pull Overworld/Waypoint-1.5-1B'";

}  // namespace quark::engine
