// A GEMM kernel is its operands and its epilogue, on whichever main loop suits the target:
//
//     gemm(plan, dense(x), {weight}, add(grouped(bias, rows)) | store(out));
#pragma once

#include <variant>

#include "kernels/gemm/mma_sync_loop.h"
#include "kernels/gemm/simdgroup_loop.h"
#include "kernels/gemm/steps.h"
#include "kernels/gemm/wgmma_loop.h"

namespace quark::kernels {

/// Whether its A would be taken as `Boxes`.
bool loads_boxes(const GemmProblem& problem, const ir::Target& target);

/// A main loop and its configuration.
struct GemmPlan {
  std::variant<MmaSyncLoop, WgmmaLoop, SimdgroupLoop> loop;
  int epilogue_columns = 0;

  bool operator==(const GemmPlan&) const = default;

  static GemmPlan choose(const GemmProblem& problem, const ir::Target& target);

  /// So many rows of A meet one matrix of a stack.
  int row_alignment() const;
  /// The most that `epilogue_columns` could be.
  int warp_columns() const;
};

/// Builds the whole kernel: `epilogue` gets the tiles of A B^T.
void gemm(const GemmPlan& plan, const OperandA& a, const OperandB& b, const Epilogue& epilogue);

}  // namespace quark::kernels
