// What lists of cases are written with.
#pragma once

#include <array>
#include <string>
#include <tuple>

#include "kernels/row_parts.h"
#include "ops/cases/case.h"
#include "quark/ops/activation.h"

namespace quark::ops {

using namespace kernels;
using enum Activation;
using enum CaseSize;
using enum DType;

/// The shape of a case's matrices.
struct Rows {
  int64_t m = 0;
  int64_t n = 0;
  DType dtype = DType::kBf16;
  int64_t gap = 0;  // Unused elements after each row.

  std::string label(std::string_view kind) const {
    return std::string(kind) + "_" + std::to_string(n);
  }
  Work work(int bytes_for_element) const {
    return {.bytes = static_cast<double>(m * n * bytes_for_element)};
  }

  Tensor input(Operands& make, const Distribution& distribution = bell(0, 1)) const {
    return make.random(dtype, {m, n + gap}, distribution).slice(1, 0, n);
  }
  /// Absent if there are none.
  Tensor groups(Operands& make, int64_t count, double mean) const {
    return count > 0 ? Rows{count, n, dtype, gap}.input(make, bell(mean, 0.5)) : Tensor();
  }
  Tensor output(Operands& make, std::string name, DType type) const {
    return make.output(std::move(name), type, {m, n + gap}).slice(1, 0, n);
  }
};

/// Rows for a warp, for a block, and for a cluster.
inline constexpr std::array<Rows, 3> kReductionShapes = {{{8192, 512}, {1024, 8192}, {64, 262144}}};

/// The shapes for ops on logits.
inline std::vector<std::tuple<CaseSize, std::string, Rows>> vocabularies() {
  std::vector<std::tuple<CaseSize, std::string, Rows>> all = {
      {kProduction, "odd_vocabulary", {256, 50257}},
      {kSmall, "ragged", {11, 200, DType::kBf16, 8}},
      {kSmall, "long", {3, 4200}},
      {kSmall, "empty", {0, 8}},
      {kSmall, "odd", {4, 77, DType::kF32, 2}}};
  for (const Rows& rows : kReductionShapes) all.emplace_back(kProduction, rows.label("rows"), rows);
  return all;
}

inline Tensor out_scale_for(Operands& make, DType out) {
  return out == DType::kE4m3 ? make.random(DType::kF32, {1}, bell(0.1, 0)) : Tensor();
}

inline bool can_store(DType out, const ir::Target& target) {
  return out != DType::kE4m3 || target.has(ir::Capability::kFp8);
}

/// The hardware's tanh has 11 bits.
inline double error_of(Activation activation, DType out) {
  return activation != Activation::kNone && out == DType::kE4m3 ? 0x1p-11 : kElementwiseError;
}

}  // namespace quark::ops
