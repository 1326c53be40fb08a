// fp8 weights as quantising tools store them. Each `what` names a tensor for messages.
#pragma once

#include <array>
#include <span>
#include <string>
#include <string_view>

#include "io/safetensors.h"
#include "quark/runtime/tensor.h"

namespace quark {

/// How the names of a weight's values and of its scale end, and how its own does.
struct ScaledSpelling {
  std::string_view values;
  std::string_view scale;
  std::string_view plain;
};

/// Each scale multiplies, also the one that is called inverse.
inline constexpr auto kScaledSpellings = std::to_array<ScaledSpelling>({
    {"", "_scale", ""},                              // compressed-tensors, ModelOpt, ComfyUI
    {"", "_scale_inv", ""},                          // transformers' fine-grained fp8
    {".weight", ".scale_weight", ".weight"},         // Earlier ComfyUI
    {"._data", "._scale", ""},                       // Quanto
    {"._weight_qdata", "._weight_scale", ".weight"}  // torchao
});

/// The last steps of names that change nothing: the scales at which another engine would round
/// activations, a marker, and a count of averaged models.
inline constexpr auto kBookkeeping = std::to_array<std::string_view>(
    {"input_scale", "output_scale", "scale_input", "scaled_fp8", "n_averaged"});

/// ComfyUI's JSON about one layer.
inline constexpr std::string_view kLayerSettings = "comfy_quant";
inline constexpr size_t kMaxLayerSettingsBytes = 4096;

/// These throw if the settings ask for more than plain fp8, such as rotated inputs.
void check_layer_settings(std::string_view json, const std::string& what);
void check_quantizer_metadata(const io::Metadata& metadata, const std::string& file);

/// `type` is as safetensors names it.
bool is_fp8(std::string_view type);

/// Throws unless it is clear which values each scale belongs to: all, a row, or a block.
void check_scale_shape(const Shape& weight, const Shape& scale, const std::string& what);

/// In f32, on the host. `scale` may be null.
Tensor widen_fp8(std::span<const std::byte> codes, std::string_view type, const Shape& shape,
                 const Tensor& scale, const std::string& what);

}  // namespace quark
