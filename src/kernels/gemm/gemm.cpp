#include "kernels/gemm/gemm.h"

namespace quark::kernels {

bool loads_boxes(const GemmProblem& problem, const ir::Target& target) {
  // Only the loop on `mma.sync` accumulates in f16 or integers.
  return target.has(ir::Capability::kWgmma) && problem.has_boxes && !problem.half_sums &&
         problem.dtype != DType::kI8;
}

GemmPlan GemmPlan::choose(const GemmProblem& problem, const ir::Target& target) {
  const int columns = problem.epilogue_columns;
  if (loads_boxes(problem, target)) return {WgmmaLoop::choose(problem, target), columns};
  if (target.has(ir::Capability::kSimdgroupMatrix))
    return {SimdgroupLoop::choose(problem, target), columns};
  return {MmaSyncLoop::choose(problem, target), columns};
}

int GemmPlan::row_alignment() const {
  const auto* wgmma = std::get_if<WgmmaLoop>(&loop);
  return std::visit([](const auto& any) { return any.tile_rows; }, loop) *
         (wgmma != nullptr ? wgmma->multicast : 1);
}

int GemmPlan::warp_columns() const {
  return std::visit([](const auto& any) { return any.warp_columns(); }, loop);
}

void gemm(const GemmPlan& plan, const OperandA& a, const OperandB& b, const Epilogue& epilogue) {
  Epilogue whole = epilogue;
  whole.columns = plan.epilogue_columns;
  std::visit([&](const auto& loop) { loop.build(a, b, whole); }, plan.loop);
}

}  // namespace quark::kernels
