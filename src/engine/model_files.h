// Where a model's files lie.
#pragma once

#include <filesystem>
#include <string>

namespace quark::engine {

inline constexpr const char* kConfigFile = "config.yaml";
inline constexpr const char* kTransformerFile = "model.safetensors";
inline constexpr const char* kAutoencoderFile = "vae/diffusion_pytorch_model.safetensors";

/// Throws an `InputError` that says why, if `folder` is not a model's.
std::filesystem::path find_config(const std::filesystem::path& folder);

/// What `ae_uri` names, if that is on this disk; else the folder's own; else the 720p model's, if
/// that lies beside the folder or in the same Hugging Face cache.
std::filesystem::path find_autoencoder(const std::filesystem::path& folder,
                                       const std::string& ae_uri);

}  // namespace quark::engine
