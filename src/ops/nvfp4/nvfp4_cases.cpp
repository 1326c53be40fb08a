#include <algorithm>
#include "ops/cases/shapes.h"
#include "quark/ops/nvfp4.h"

namespace quark::ops {
namespace {

Shape scales_shape(int64_t rows, int64_t columns, bool swizzled) {
  return swizzled ? Shape{Nvfp4::swizzled_size(rows, columns)} : Shape{rows, columns / 16};
}

/// Its scales cover all of e4m3, subnormals too.
Nvfp4 random_matrix(Operands& make, int64_t rows, int64_t columns, bool swizzled) {
  const auto bits = [](float sample) { return std::clamp(63 + 30 * sample, 0.0F, 126.0F); };
  return {make.bytes({rows, columns / 2}),
          make.random(kU8, scales_shape(rows, columns, swizzled), bits),
          make.random(kF32, {1}, bell(0.003, 0))};
}

struct QuantizeSpec {
  static constexpr std::string_view kOp = "quantize_nvfp4";

  Rows rows;
  bool swizzled = false;
  bool swiglu = false;  // With a global scale that is given, and too small for some blocks.

  Work work() const { return rows.work((swiglu ? 2 : 1) * size_of(rows.dtype)); }
  QuantizeNvfp4 build(Operands& make) const {
    const bool is_given = swiglu || rows.m == 0;
    return {rows.input(make),
            swiglu ? rows.input(make) : Tensor(),
            is_given,
            {make.output("codes", kU8, {rows.m, rows.n / 2}),
             make.output("scales", kU8, scales_shape(rows.m, rows.n, swizzled)),
             is_given ? make.random(kF32, {1}, bell(0.001, 0)) : make.output("global", kF32, {1})}};
  }
};

struct DequantizeSpec : QuantizeSpec {
  static constexpr std::string_view kOp = "dequantize_nvfp4";

  DequantizeNvfp4 build(Operands& make) const {
    return {random_matrix(make, rows.m, rows.n, swizzled), rows.output(make, "out", rows.dtype)};
  }
};

struct SwizzleSpec : QuantizeSpec {
  static constexpr std::string_view kOp = "swizzle_nvfp4_scales";

  SwizzleNvfp4Scales build(Operands& make) const {
    return {make.bytes({rows.m, rows.n / 16}),
            make.output("out", kU8, scales_shape(rows.m, rows.n, true))};
  }
};

struct LinearSpec {
  static constexpr std::string_view kOp = "nvfp4_linear";
  static double arithmetic_error() { return kGemmError; }
  static bool runs_on(const ir::Target& target) { return target.has(ir::Capability::kMmaSync); }

  int64_t m = 0;
  int64_t k = 0;
  int64_t n = 0;
  DType a = kBf16;  // u8 for NVFP4.
  bool swizzled = false;

  Work work() const {
    return {static_cast<double>(2 * m * n * k), static_cast<double>(n * k) * 9 / 16};
  }
  Nvfp4Linear build(Operands& make) const {
    return {.a = a != kU8 ? make.random(a, {m, k}) : Tensor(),
            .quantized_a = a == kU8 ? random_matrix(make, m, k, !swizzled) : Nvfp4(),
            .weight = random_matrix(make, n, k, swizzled),
            .bias = make.random(kBf16, {1, n}),
            .out = make.output("out", a == kBf16 ? a : kF32, {m, n})};
  }
};

}  // namespace

void add_nvfp4_cases(CaseList& list) {
  const auto add = [&](CaseSize size, std::string_view name, const QuantizeSpec& spec) {
    list.add(size, name, spec);
    list.add(size, name, DequantizeSpec{spec});
    if (spec.swizzled) list.add(size, name, SwizzleSpec{spec});
  };
  add(kProduction, "weight", {{1024, 4096}, /*swizzled=*/true});
  add(kSmall, "plain", {{5, 48, kF32, 4}});
  add(kSmall, "swizzled", {{133, 80}, /*swizzled=*/true});
  add(kSmall, "empty", {{0, 32}, /*swizzled=*/true});
  list.add(kSmall, "swiglu", QuantizeSpec{{9, 96, kF16}, /*swizzled=*/false, /*swiglu=*/true});

  list.add(kProduction, "decoding", LinearSpec{1, 4096, 12288});
  list.add(kProduction, "decoding_packed", LinearSpec{16, 12288, 4096, kU8, /*swizzled=*/true});
  list.add(kSmall, "one_row", LinearSpec{1, 2368, 24});
  list.add(kSmall, "deep", LinearSpec{3, 3072, 72});
  list.add(kSmall, "f16", LinearSpec{19, 64, 136, kF16, /*swizzled=*/true});
  list.add(kSmall, "both_packed", LinearSpec{21, 320, 40, kU8});
  list.add(kSmall, "empty", LinearSpec{0, 64, 8});
}

}  // namespace quark::ops
