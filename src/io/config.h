#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace quark::io {

/// What a model's config.yaml says, checked. Fields are named after its keys where they match one.
struct Config {
  int64_t d_model = 0;
  int64_t n_layers = 0;
  int64_t n_heads = 0;
  int64_t n_kv_heads = 0;
  int64_t mlp_width = 0;  // d_model * mlp_ratio
  bool value_residual = false;
  int64_t moe_n_experts = 0;  // These two are 0 in a dense model.
  int64_t moe_top_k = 0;

  int64_t channels = 0;
  int64_t patch_height = 1;
  int64_t patch_width = 1;
  int64_t height = 0;  // In tokens.
  int64_t width = 0;

  int64_t local_window = 0;
  int64_t global_window = 0;
  int64_t global_pinned_dilation = 0;
  int64_t global_attn_period = 0;
  int64_t global_attn_offset = 0;

  double rope_nyquist_frac = 0;
  double rope_theta = 0;
  int64_t time_stride = 0;  // How far RoPE's time moves from one latent frame to the next.
  int64_t inference_fps = 0;

  int64_t n_buttons = 0;
  double mouse_scale = 0;                // The model's units for a pixel of the mouse's motion.
  int64_t ctrl_conditioning_period = 0;  // 0 if no layer sees the controls.
  std::vector<float> scheduler_sigmas;

  std::vector<std::string> unused_tensors;  // How the names of tensors to pass over begin.
  std::string ae_uri;
  bool auto_aspect_ratio = true;

  int64_t head_size() const { return d_model / n_heads; }
  int64_t kv_width() const { return n_kv_heads * head_size(); }
  bool has_experts() const { return moe_n_experts > 0; }
  int64_t expert_width() const { return mlp_width / moe_top_k; }
  int64_t tokens() const { return height * width; }
  int64_t patch_size() const { return channels * patch_height * patch_width; }
  int64_t latent_height() const { return height * patch_height; }
  int64_t latent_width() const { return width * patch_width; }
  int64_t control_features() const { return n_buttons + 3; }
  int64_t denoising_passes() const { return std::ssize(scheduler_sigmas) - 1; }

  bool is_global(int64_t layer) const {
    return (layer - global_attn_offset) % global_attn_period == 0;
  }
  bool has_controls() const { return ctrl_conditioning_period > 0; }
  bool sees_controls(int64_t layer) const {
    return has_controls() && layer % ctrl_conditioning_period == 0;
  }

  bool operator==(const Config&) const = default;
};

inline constexpr size_t kMaxConfigBytes = size_t{256} << 10;

/// Unknown keys are ignored, and what quark does not implement is refused by name. Errors begin
/// with `origin`. `overrides` is a YAML or JSON mapping, whose keys replace the document's.
Config parse_config(const std::string& yaml, const std::string& origin,
                    const std::string& overrides = {});
Config read_config(const std::filesystem::path& path, const std::string& overrides = {});

/// Every key as a JSON object, unknown ones too, with defaults filled in and `${key}` followed.
std::string config_as_json(const std::string& yaml, const std::string& origin,
                           const std::string& overrides = {});
std::string read_config_as_json(const std::filesystem::path& path,
                                const std::string& overrides = {});

}  // namespace quark::io
