#include <array>

#include "ops/nvfp4/nvfp4.h"
#include "ops/rows/on_host.h"

namespace quark::ops::detail {

using namespace kernels;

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

}  // namespace

void compute_on_host(const QuantizeNvfp4& op) {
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

void compute_on_host(const DequantizeNvfp4& op) {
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

void compute_on_host(const SwizzleNvfp4Scales& op) {
  const int64_t columns = op.scales.extent(1) * kNvfp4Block;
  std::fill_n(op.out.data<uint8_t>(), op.out.extent(0), 0);
  for (int64_t row = 0; row < op.scales.extent(0); ++row) {
    for (int64_t block = 0; block < op.scales.extent(1); ++block)
      scale_at(op.out, row, block, columns) = scale_at(op.scales, row, block, columns);
  }
}

}  // namespace quark::ops::detail
