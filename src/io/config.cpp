#include "io/config.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <tuple>

#include "core/check.h"
#include "core/utf8.h"
#include "io/config_keys.h"
#include "platform/files.h"

namespace quark::io {
namespace {

constexpr const char* kDefaults = R"(
auto_aspect_ratio: true
ae_uri: null
gated_attn: false
global_attn_offset: 0
inference_fps: ${base_fps}
model_type: waypoint-1
moe: false
moe_n_experts: 8
moe_top_k: 2
mouse_scale: 1.5
n_kv_heads: ${n_heads}
noise_conditioning: wan
patch: [1, 1]
prompt_conditioning: null
rope_impl: ortho
rope_nyquist_frac: 0.8
rope_theta: 10000
taehv_ae: false
temporal_compression: 1
tokens_per_frame: null
unused_tensors: []
value_residual: false
)";

// Far above any model's, and low enough that no product of them overflows.
constexpr int64_t kMaxCount = 1024;
constexpr int64_t kMaxWidth = 65536;
constexpr int64_t kMaxExperts = 512;
constexpr int64_t kMaxPatch = 16;
constexpr int64_t kMaxLatentSide = 256;  // 4096 pixels.
constexpr int64_t kWidthMultiple = 8;    // What the GEMMs and convolutions take.
constexpr double kMaxMouseScale = 100;

void refuse_unimplemented(const Keys& keys) {
  if (!keys.text("model_type").starts_with("waypoint")) {
    keys.unsupported("model_type", "Waypoint models");
  }
  if (!keys.is_null("prompt_conditioning")) {
    keys.unsupported("prompt_conditioning", "models without prompts");
  }
  if (keys.flag("gated_attn")) keys.unsupported("gated_attn", "ungated attention");
  if (keys.text("rope_impl") != "ortho") keys.unsupported("rope_impl", "'ortho'");
  if (keys.text("noise_conditioning") != "wan") keys.unsupported("noise_conditioning", "'wan'");
}

void read_widths(const Keys& keys, Config& config) {
  config.d_model = keys.whole("d_model", 1, kMaxWidth);
  config.n_layers = keys.whole("n_layers", 1, kMaxCount);
  config.n_heads = keys.whole("n_heads", 1, kMaxCount);
  config.n_kv_heads = keys.whole("n_kv_heads", 1, kMaxCount);
  config.value_residual = keys.flag("value_residual");

  const int64_t head = config.head_size();
  if (config.d_model % config.n_heads != 0 || (head != 32 && head != 64 && head != 128)) {
    keys.refuse(fmt::format("d_model / n_heads must be 32, 64 or 128, but is {} / {}",
                            config.d_model, config.n_heads));
  }
  if (config.n_heads % config.n_kv_heads != 0) {
    keys.refuse(
        fmt::format("n_kv_heads ({}) must divide n_heads ({})", config.n_kv_heads, config.n_heads));
  }
  const double mlp_width = static_cast<double>(config.d_model) * keys.positive("mlp_ratio");
  if (std::fmod(mlp_width, kWidthMultiple) != 0 || mlp_width > 16 * kMaxWidth) {
    keys.refuse(fmt::format("d_model * mlp_ratio must be a multiple of {} up to {}, but is {}",
                            kWidthMultiple, 16 * kMaxWidth, mlp_width));
  }
  config.mlp_width = static_cast<int64_t>(mlp_width);
}

void read_experts(const Keys& keys, Config& config) {
  if (!keys.flag("moe")) return;
  config.moe_n_experts = keys.whole("moe_n_experts", 1, kMaxExperts);
  config.moe_top_k = keys.whole("moe_top_k", 1, config.moe_n_experts);
  if (config.expert_width() == 0 || config.expert_width() % kWidthMultiple != 0) {
    keys.refuse(
        fmt::format("d_model * mlp_ratio / moe_top_k must be a positive multiple of {}, but is {}",
                    kWidthMultiple, config.expert_width()));
  }
}

void read_geometry(const Keys& keys, Config& config) {
  config.channels = keys.whole("channels", 1, kMaxCount);
  std::tie(config.patch_height, config.patch_width) = keys.pair("patch", 1, kMaxPatch);
  config.height = keys.whole("height", 1, kMaxCount);
  config.width = keys.whole("width", 1, kMaxCount);
  if (std::max(config.latent_height(), config.latent_width()) > kMaxLatentSide) {
    keys.refuse(fmt::format("height and width, times patch, may be {}, but are {} and {}",
                            kMaxLatentSide, config.latent_height(), config.latent_width()));
  }
  if (config.channels % kWidthMultiple != 0) {
    keys.refuse(fmt::format("channels must be a multiple of {}, but is {}", kWidthMultiple,
                            config.channels));
  }
  if (!keys.is_null("tokens_per_frame") &&
      keys.whole("tokens_per_frame", 1, kMaxCount * kMaxCount) != config.tokens()) {
    keys.refuse(fmt::format("tokens_per_frame must be height * width, {}, but is {}",
                            config.tokens(), keys.text("tokens_per_frame")));
  }
}

void read_attention(const Keys& keys, Config& config) {
  config.local_window = keys.whole("local_window", 1, kMaxCount);
  config.global_pinned_dilation = keys.whole("global_pinned_dilation", 1, kMaxCount);
  config.global_window = keys.whole("global_window", config.global_pinned_dilation,
                                    config.global_pinned_dilation * kMaxCount);
  config.global_attn_period = keys.whole("global_attn_period", 1, kMaxWidth);
  config.global_attn_offset = keys.whole("global_attn_offset", -kMaxWidth, kMaxWidth);
  config.rope_nyquist_frac = keys.positive("rope_nyquist_frac");
  config.rope_theta = keys.positive("rope_theta");

  const int64_t ticks =
      keys.whole("base_fps", 1, kMaxCount) * keys.whole("temporal_compression", 1, kMaxCount);
  config.inference_fps = keys.whole("inference_fps", 1, kMaxCount);
  if (ticks % config.inference_fps != 0) {
    keys.refuse(fmt::format(
        "base_fps * temporal_compression / inference_fps must be a whole number, but is {} / {}",
        ticks, config.inference_fps));
  }
  config.time_stride = ticks / config.inference_fps;
}

void read_conditioning(const Keys& keys, Config& config) {
  config.n_buttons = keys.whole("n_buttons", 0, kMaxWidth);
  config.mouse_scale = keys.positive("mouse_scale");
  if (config.mouse_scale > kMaxMouseScale) {
    keys.refuse(fmt::format("mouse_scale may be at most {}, but is {}", kMaxMouseScale,
                            config.mouse_scale));
  }
  if (!keys.is_null("ctrl_conditioning_period")) {
    config.ctrl_conditioning_period = keys.whole("ctrl_conditioning_period", 1, kMaxWidth);
  }
  const std::vector<float> sigmas = keys.numbers("scheduler_sigmas");
  if (sigmas.size() < 2 || std::ssize(sigmas) > kMaxCount || sigmas.front() > 1 ||
      sigmas.back() < 0 || !std::ranges::is_sorted(sigmas, std::greater())) {
    keys.refuse(fmt::format(
        "scheduler_sigmas must be 2 to {} numbers that fall from at most 1 to at least 0",
        kMaxCount));
  }
  config.scheduler_sigmas = sigmas;
}

void read_autoencoder(const Keys& keys, Config& config) {
  if (!keys.flag("taehv_ae")) keys.unsupported("taehv_ae", "models with the TAEHV autoencoder");
  if (!keys.is_null("ae_uri")) config.ae_uri = keys.text("ae_uri");
  config.auto_aspect_ratio = keys.flag("auto_aspect_ratio");
}

}  // namespace

Config parse_config(const std::string& yaml, const std::string& origin,
                    const std::string& overrides) {
  const Keys keys(yaml, origin, kDefaults, overrides);
  Config config;
  refuse_unimplemented(keys);
  read_widths(keys, config);
  read_experts(keys, config);
  read_geometry(keys, config);
  read_attention(keys, config);
  read_conditioning(keys, config);
  read_autoencoder(keys, config);
  config.unused_tensors = keys.texts("unused_tensors");
  return config;
}

Config read_config(const std::filesystem::path& path, const std::string& overrides) {
  return parse_config(platform::read_file(path, kMaxConfigBytes), to_utf8(path), overrides);
}

std::string config_as_json(const std::string& yaml, const std::string& origin,
                           const std::string& overrides) {
  return Keys(yaml, origin, kDefaults, overrides).json();
}

std::string read_config_as_json(const std::filesystem::path& path, const std::string& overrides) {
  return config_as_json(platform::read_file(path, kMaxConfigBytes), to_utf8(path), overrides);
}

}  // namespace quark::io
