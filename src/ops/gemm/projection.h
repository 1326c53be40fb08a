// What the kernels of `Gemm` and `Qkv` share: where their rows lie, and how they begin.
#pragma once

#include "kernels/gemm/gemm.h"
#include "ops/gemm/gemm.h"
#include "ops/launch.h"

namespace quark::ops {

kernels::GemmProblem problem_of(const Gemm& op, int epilogue_columns);

/// Launches a kernel whose arguments include those of the `Gemm`. `bytes` is its least traffic.
void launch_gemm(Queue& queue, const Gemm& op, Signature signature,
                 void (*body)(const Arguments&, const kernels::GemmPlan&),
                 const kernels::GemmProblem& problem, double bytes);

/// A `Gemm`'s operands. With a stack of weights, each matrix gets whole tiles of the rows that the
/// main loop sees, so some of those are padding.
class Projection {
 public:
  Projection(const Arguments& arguments, const kernels::GemmPlan& plan);

  /// Builds the kernel. `epilogue` gets tiles that lack only `scale_and_bias`.
  void build(const kernels::Epilogue& epilogue) const;
  /// For one half of a GLU's tile. Without a GLU there is only the first.
  kernels::Epilogue scale_and_bias(int half = 0) const;
  /// These two are for a tensor that is [G, N] beside the result.
  kernels::Source operand(std::string_view name) const;
  kernels::Epilogue store(std::string_view name) const;

 private:
  lang::Extent count() const { return padded_ * (groups_ ? groups_.size(0) : matrices_); }
  /// Negative for a group that is not in use.
  lang::I32 matrix_of(lang::I32 row) const;
  lang::Bool exists(lang::I32 row) const;
  /// For padding, these two give some row that exists.
  lang::I32 out_row(lang::I32 row) const;
  lang::I32 a_row(lang::I32 row) const { return out_row(row) / (rows_ / a_.size(0)); }
  lang::I32 within(lang::I32 row) const { return is_plain_ ? row : row % padded_; }
  lang::I32 entry(lang::I32 row, lang::I32 column) const;
  lang::I32 assignment(lang::I32 row) const;

  lang::Matrix beside_out(const lang::Argument& tensor, const lang::Pointer& start) const;
  lang::Pointer of_matrix(const lang::Argument& tensor, lang::I32 row) const;
  lang::Tile row_factors(const lang::TileCoord& coord) const;

  const Arguments& arguments_;
  const kernels::GemmPlan& plan_;
  lang::Argument a_;
  lang::Argument groups_;
  int matrices_;
  int columns_;  // Of the result.
  bool is_glu_;
  bool is_plain_;      // Whether the main loop's rows are the result's.
  lang::Extent rows_;  // Of the result.
  lang::Extent own_;   // Each matrix's, or each group's.
  lang::Extent padded_;
};

}  // namespace quark::ops
