#include "ops/cases/shapes.h"
#include "quark/ops/quantize.h"

namespace quark::ops {
namespace {

struct Int8Spec {
  static constexpr std::string_view kOp = "quantize_int8";

  Rows rows;
  int64_t scales = rows.m;

  Work work() const { return rows.work(size_of(rows.dtype) + 1); }
  QuantizeInt8 build(Operands& make) const {
    return {rows.input(make), make.output("codes", kU8, {rows.m, rows.n}).reinterpret(kI8),
            make.output("scales", kF32, {scales})};
  }
};

struct FromInt8Spec : Int8Spec {
  static constexpr std::string_view kOp = "dequantize_int8";

  DequantizeInt8 build(Operands& make) const {
    return {make.bytes({rows.m, rows.n}).reinterpret(kI8), make.random(kF32, {scales}),
            rows.output(make, "out", rows.dtype)};
  }
};

struct FromInt4Spec {
  static constexpr std::string_view kOp = "dequantize_int4";

  Rows rows;
  int64_t block = 32;

  Work work() const { return rows.work(size_of(rows.dtype)); }
  DequantizeInt4 build(Operands& make) const {
    return {make.bytes({rows.m, rows.n / 2}), make.random(kBf16, {rows.m, rows.n / block}),
            rows.output(make, "out", rows.dtype)};
  }
};

}  // namespace

void add_quantize_cases(CaseList& list) {
  const auto add = [&](CaseSize size, std::string_view name, const Int8Spec& spec) {
    list.add(size, name, spec);
    list.add(size, name, FromInt8Spec{spec});
  };
  add(kProduction, "weight", {{2048, 4096}});
  add(kSmall, "each_row", {{5, 200, kBf16, 8}});
  add(kSmall, "whole_odd", {{7, 33, kF32}, 1});
  add(kSmall, "empty", {{0, 16}});
  list.add(kProduction, "blocks_128", FromInt4Spec{{2048, 4096}, 128});
  list.add(kSmall, "ragged", FromInt4Spec{{5, 72, kF16, 8}, 24});
  list.add(kSmall, "empty", FromInt4Spec{{0, 32}});
}

}  // namespace quark::ops
