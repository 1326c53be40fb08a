#include <array>

#include "kernels/nvfp4_kernel.h"
#include "ops/define.h"
#include "ops/nvfp4/nvfp4.h"

namespace quark::ops {
namespace {

using host::Row;

constexpr std::array<float, 8> kMagnitudes = {0, 0.5, 1, 1.5, 2, 3, 4, 6};

uint8_t code_of(float value) {
  uint8_t code = 0;
  for (; code + 1U < kMagnitudes.size(); ++code) {
    const float middle = (kMagnitudes[code] + kMagnitudes[code + 1]) / 2;
    if (!(std::abs(value) > middle || (std::abs(value) == middle && code % 2 == 1))) break;
  }
  return value < 0 ? code | 8 : code;
}

uint8_t& scale_at(const Tensor& scales, int64_t row, int64_t block, int64_t columns) {
  return scales.data<uint8_t>()[scale_index(scales.rank() == 1, row, block,
                                            static_cast<int>(columns / kNvfp4Block))];
}

constexpr int kCodesPerWord = 8;
constexpr std::string_view kRows = "[M]";

Pointer row_of(const Argument& matrix, const Pointer& start, I32 row) {
  return start.advanced(row, matrix.stride(0));
}

U32 load_byte(const Pointer& from, Bool guard = true) {
  return convert<U32>(load_float(from, guard));
}

/// Runs `body` for each place in `scales`, its gaps included, and stores the bits that it returns.
void fill_scales(const Argument& scales, const Extent& rows, int blocks,
                 const std::function<U32(I32 row, I32 block, Bool exists)>& body) {
  const bool is_swizzled = scales.shape.size() == 1;
  const int across = is_swizzled ? round_up(blocks, kSwizzleBlocks) : blocks;
  for_each_item(is_swizzled ? scales.size(0) : rows * blocks, [&](I32 item) {
    const I32 row = item / across;
    const I32 block = item % across;
    const U32 bits = body(row, block, (row < rows) & (block < blocks));
    store_floats(scales.output() + scale_index(is_swizzled, row, block, blocks),
                 {convert<F32>(bits)});
  });
}

void quantize_kernel(const Arguments& arguments) {
  const Argument x = arguments["x"];
  const Argument up = arguments["up"];
  const Argument codes = arguments["codes"];
  fill_scales(
      arguments["scales"], x.size(0), x.extent(1) / kNvfp4Block,
      [&](I32 row, I32 block, Bool exists) {
        const auto load = [&](const Argument& from) -> Elements {
          return load_floats(row_of(from, from.input(), row) + block * kNvfp4Block, kNvfp4Block,
                             exists);
        };
        Elements values = load(x);
        if (up)
          values =
              map(values, [](F32 gate) { return activate(gate, Activation::kSilu); }) * load(up);
        F32 peak = 0;
        for (const F32 value : values)
          peak = max(peak, select(is_finite(value), abs(value), kInfinity));
        const F32 global = load_float(arguments["global_scale"].input());
        const U32 scale =
            select(is_finite(peak), nvfp4::to_scale_bits(peak / (6 * global)), nvfp4::kNanScale);
        values = values * select(scale > 0, 1 / (nvfp4::from_scale_bits(scale) * global), 0);

        std::vector<U32> words(kNvfp4Block / kCodesPerWord, U32(0));
        for (int i = 0; i < kNvfp4Block; ++i) {
          U32& word = words[i / kCodesPerWord];
          word = word | nvfp4::to_code(values[i]) << (i % kCodesPerWord * 4);
        }
        store_values(row_of(codes, codes.output(), row) + block * (kNvfp4Block / 2),
                     values_of(words), exists);
        return scale;
      });
}

void dequantize_kernel(const Arguments& arguments) {
  const Argument codes = arguments["codes"];
  const Argument scales = arguments["scales"];
  const Argument out = arguments["out"];
  const int words = out.extent(1) / kCodesPerWord;
  for_each_item(out.size(0) * words, [&](I32 item) {
    const I32 row = item / words;
    const I32 index = item % words;
    const U32 word(load_values(row_of(codes, codes.input(), row) + index * 4, U32::kType, 1)[0]);
    const F32 scale = nvfp4::from_scale_bits(load_byte(
        scales.input() + scale_index(scales.shape.size() == 1, row, index / 2, words / 2)));
    Elements values;
    for (int i = 0; i < kCodesPerWord; ++i)
      values.push_back(nvfp4::from_code(word >> 4 * i) * scale);
    store_floats(row_of(out, out.output(), row) + index * kCodesPerWord,
                 values * load_float(arguments["global_scale"].input()));
  });
}

void swizzle_kernel(const Arguments& arguments) {
  const Argument scales = arguments["scales"];
  fill_scales(
      arguments["out"], scales.size(0), scales.extent(1), [&](I32 row, I32 block, Bool exists) {
        return load_byte(scales.input() + scale_index(false, row, block, scales.extent(1)), exists);
      });
}

}  // namespace

void detail::compute_on_host(const QuantizeNvfp4& op) {
  const int64_t columns = op.x.extent(1);
  const float global = *op.out.global_scale.data<float>();
  std::fill_n(op.out.scales.data<uint8_t>(), op.out.scales.element_count(), 0);
  host::for_each_row(op.x, [&](int64_t row) {
    Row values = host::row_of(op.x, row, op.x.extent(0));
    if (op.up) {
      host::activate(values, Activation::kSilu);
      values *= host::row_of(op.up, row, op.x.extent(0));
    }
    auto* codes = op.out.codes.select(0, row).data<uint8_t>();
    for (int64_t first = 0; first < columns; first += kNvfp4Block) {
      const Row block = values[std::slice(first, kNvfp4Block, 1)];
      const bool is_finite = std::ranges::all_of(block, [](float x) { return std::isfinite(x); });
      const uint8_t scale = to_e4m3(is_finite ? std::abs(block).max() / (6 * global) : NAN);
      scale_at(op.out.scales, row, first / kNvfp4Block, columns) = scale;
      const float inverse = scale > 0 ? 1 / (from_e4m3(scale) * global) : 0;
      for (int i = 0; i < kNvfp4Block; i += 2)
        codes[(first + i) / 2] = code_of(block[i] * inverse) | code_of(block[i + 1] * inverse) << 4;
    }
  });
}

void detail::compute_on_host(const DequantizeNvfp4& op) {
  const int64_t columns = op.out.extent(1);
  host::for_each_row(op.out, [&](int64_t row) {
    const auto* codes = op.x.codes.select(0, row).data<uint8_t>();
    Row values(columns);
    for (int64_t i = 0; i < columns; ++i) {
      const int code = codes[i / 2] >> (i % 2 * 4);
      values[i] = ((code & 8) != 0 ? -1.0F : 1.0F) * kMagnitudes[code & 7] *
                  from_e4m3(scale_at(op.x.scales, row, i / kNvfp4Block, columns));
    }
    host::store_row(values * *op.x.global_scale.data<float>(), op.out, row);
  });
}

void detail::compute_on_host(const SwizzleNvfp4Scales& op) {
  const int64_t columns = op.scales.extent(1) * kNvfp4Block;
  std::fill_n(op.out.data<uint8_t>(), op.out.extent(0), 0);
  for (int64_t row = 0; row < op.scales.extent(0); ++row) {
    for (int64_t block = 0; block < op.scales.extent(1); ++block)
      scale_at(op.out, row, block, columns) = scale_at(op.scales, row, block, columns);
  }
}

void detail::launch_kernel(Queue& queue, const QuantizeNvfp4& op) {
  launch(queue,
         {"quantize_nvfp4",
          {{"x", op.x, kRows},
           {"up", op.up, kRows},
           {"codes", op.out.codes, kRows},
           {"scales", bits_of(op.out.scales), kRows},
           {"global_scale", op.out.global_scale}}},
         quantize_kernel);
}

void detail::launch_kernel(Queue& queue, const DequantizeNvfp4& op) {
  launch(queue,
         {"dequantize_nvfp4",
          {{"codes", op.x.codes, kRows},
           {"scales", bits_of(op.x.scales), kRows},
           {"global_scale", op.x.global_scale},
           {"out", op.out, kRows}}},
         dequantize_kernel);
}

void detail::launch_kernel(Queue& queue, const SwizzleNvfp4Scales& op) {
  launch(queue,
         {"swizzle_nvfp4_scales",
          {{"scales", bits_of(op.scales), kRows}, {"out", bits_of(op.out), kRows}}},
         swizzle_kernel);
}

}  // namespace quark::ops
