#include "diagnostics/presets.h"

#include <string>

#include "core/check.h"

namespace quark::diagnostics {
namespace {

constexpr std::string_view kCommonKeys = R"(
d_model: 2048
n_layers: 24
n_heads: 32
n_kv_heads: 16
mlp_ratio: 4
value_residual: true
channels: 32
patch: [2, 2]
local_window: 16
global_window: 128
global_pinned_dilation: 8
global_attn_period: 4
global_attn_offset: -1
ctrl_conditioning_period: 3
n_buttons: 256
scheduler_sigmas: [1.0, 0.9, 0.75, 0.3, 0.0]
base_fps: 15
inference_fps: 60
temporal_compression: 4
taehv_ae: true
ae_uri: Overworld-Models/taehv1_5
)";

}  // namespace

io::Config preset_config(std::string_view name) {
  require(name == "360p" || name == "720p", "unknown preset '{}': choose 360p or 720p", name);
  const int height = name == "360p" ? 8 : 16;
  return io::parse_config(fmt::format("{}height: {}\nwidth: {}", kCommonKeys, height, 2 * height),
                          std::string(name));
}

}  // namespace quark::diagnostics
