#include "models/fp8_weights.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/check.h"
#include "core/fp8.h"
#include "io/json.h"
#include "models/host_math.h"

namespace quark {
namespace {

using Json = nlohmann::json;

constexpr std::string_view kE4m3 = "F8_E4M3";
constexpr std::string_view kE5m2 = "F8_E5M2";

Json parse_settings(std::string_view text, const std::string& what) {
  try {
    return io::parse_json(text, {.depth = 8, .entries = 64, .values = 8 * io::kMaxTensors});
  } catch (const InputError& error) {
    fail("{} {}", what, error.what());
  }
}

void check_settings(const Json& settings, const std::string& what) {
  const Json fields = settings.is_object() ? settings : Json{{"format", settings}};
  for (const auto& field : fields.items()) {
    const Json& value = field.value();
    const bool is_plain = field.key() == "format"
                              ? value == "float8_e4m3fn" || value == "float8_e5m2"
                              : field.key() == "full_precision_matrix_mult" || value == false;
    require(is_plain, "{} sets {} to {:.60}, and quark applies only plain fp8 with scales", what,
            io::printable(field.key()), value.dump());
  }
}

/// For each of a weight's axes, how many indices in a row share a scale. Empty if that is unclear.
Shape block_sizes(const Shape& weight, Shape scale) {
  const bool may_be_blocks = scale.size() == weight.size();
  if (element_count(scale) == 1) scale.clear();
  if (scale.size() > weight.size()) return {};
  scale.resize(weight.size(), 1);
  Shape blocks;
  for (size_t axis = 0; axis < weight.size(); ++axis) {
    const int64_t extent = weight[axis];
    const int64_t count = scale[axis];
    if (count < 1 || count > extent) return {};
    const int64_t even = ceil_div(extent, count);
    if (count == 1 || count == extent) {
      blocks.push_back(even);
      continue;
    }
    // Blocks either divide the axis, or are a power of two with a short one at the end.
    const auto ragged = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(even)));
    const bool divides = extent % count == 0;
    const bool fits_ragged = ceil_div(extent, ragged) == count;
    if (!may_be_blocks || (divides == fits_ragged && !(divides && even == ragged))) return {};
    blocks.push_back(divides ? even : ragged);
  }
  return blocks;
}

void apply_scale(std::span<float> values, const Shape& shape, const Tensor& scale) {
  const Tensor wide = to_f32(scale.reshape({scale.element_count()}));
  const std::span<const float> factors = values_of(wide);
  if (factors.size() == 1) {
    for (float& value : values) value *= factors.front();
    return;
  }
  const Shape blocks = block_sizes(shape, scale.shape());
  const int64_t columns = shape.back();
  const int64_t across = ceil_div(columns, blocks.back());
  for (int64_t row = 0; row < std::ssize(values) / columns; ++row) {
    int64_t first = 0;
    int64_t stride = across;
    for (int64_t axis = std::ssize(shape) - 2, rest = row; axis >= 0; rest /= shape[axis--]) {
      first += rest % shape[axis] / blocks[axis] * stride;
      stride *= ceil_div(shape[axis], blocks[axis]);
    }
    for (int64_t block = 0; block < across; ++block) {
      const int64_t begin = block * blocks.back();
      for (float& value :
           values.subspan(row * columns + begin, std::min(blocks.back(), columns - begin))) {
        value *= factors[first + block];
      }
    }
  }
}

}  // namespace

void check_layer_settings(std::string_view json, const std::string& what) {
  check_settings(parse_settings(json, what), what);
}

void check_quantizer_metadata(const io::Metadata& metadata, const std::string& file) {
  const auto found = metadata.find("_quantization_metadata");
  if (found == metadata.end()) return;
  const std::string what = file + ": its _quantization_metadata";
  const Json all = parse_settings(found->second, what);
  if (const auto layers = all.find("layers"); layers != all.end()) {
    for (const Json& layer : *layers) check_settings(layer, what);
  }
}

bool is_fp8(std::string_view type) { return type == kE4m3 || type == kE5m2; }

void check_scale_shape(const Shape& weight, const Shape& scale, const std::string& what) {
  require(element_count(scale) == 1 || !block_sizes(weight, scale).empty(),
          "{} has the shape {}, which does not say which values of a weight of {} each scale "
          "belongs to: save a scale for each tensor or row",
          what, to_string(scale), to_string(weight));
}

Tensor widen_fp8(std::span<const std::byte> codes, std::string_view type, const Shape& shape,
                 const Tensor& scale, const std::string& what) {
  std::array<float, 256> table;
  for (size_t code = 0; code < table.size(); ++code)
    table[code] = (type == kE4m3 ? from_e4m3 : from_e5m2)(static_cast<uint8_t>(code));
  Tensor wide = Tensor::empty(host_device(), DType::kF32, shape);
  const std::span<float> values = values_of(wide);
  std::ranges::transform(codes, values.begin(),
                         [&](std::byte code) { return table[static_cast<uint8_t>(code)]; });
  if (scale) {
    require(is_half(scale.dtype()) || scale.dtype() == DType::kF32,
            "{} has a scale in {}, but it must be bf16, f16 or f32", what, name_of(scale.dtype()));
    apply_scale(values, shape, scale);
  } else {
    // Scaling takes a tensor's peak to 224 or more, and no trained weight is near that by itself.
    require(std::ranges::none_of(values, [](float x) { return std::abs(x) >= 128; }),
            "{} fills the range of fp8, so it was scaled, but its scale is missing", what);
  }
  return wide;
}

}  // namespace quark
