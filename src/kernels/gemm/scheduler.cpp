#include "kernels/gemm/scheduler.h"

namespace quark::kernels {

Scheduler::Scheduler(const GemmPlan& plan, const Extent& rows, const OperandB& b, int iterations)
    : plan_(plan),
      b_(b),
      iterations_(iterations / plan.split_k),
      jobs_down_(divide_up(rows, plan.row_alignment())),
      jobs_(jobs_down_ * ceil_div(b.columns(), plan.tile_columns)),
      turns_(plan.is_persistent ? divide_up(jobs_, target().multiprocessors / plan.multicast) : 1),
      clusters_(plan.is_persistent ? divide_up(jobs_, turns_) : jobs_down_) {
  set_geometry(clusters_ * plan.cluster_size(),
               {.blocks = {1, plan.is_persistent ? 1 : ceil_div(b.columns(), plan.tile_columns), 1},
                .threads = plan.loader == kTma ? plan.roles().threads()
                                               : plan.slicing().warps() * ir::kWarpSize,
                .cluster = plan.cluster_size()});
}

I32 Scheduler::cluster() const { return block_index(0) / plan_.cluster_size(); }

I32 Scheduler::own_turns() const {
  return plan_.is_persistent ? (jobs_ + clusters_ - 1 - cluster()) / clusters_ : 1;
}

void Scheduler::for_each_job(const std::function<void(const Job&)>& body) const {
  const auto take = [&](I32 down, I32 across, I32 turn) {
    const Job job{(down * plan_.multicast + multicast().index()) * plan_.tile_rows,
                  across * plan_.tile_columns, split().index() * iterations_, turn * iterations_};
    if (!b_.skips_tiles) return body(job);
    wait_for_previous_kernel();
    if_then(b_.rows.matrix_of(job.row) >= 0, [&] { body(job); });
  };
  if (!plan_.is_persistent) return take(cluster(), block_index(1), 0);
  for_range(0, own_turns(), [&](I32 turn) {
    const I32 job = min(turn * clusters_ + cluster(), jobs_ - 1);  // Tells the passes its range.
    take(job % jobs_down_, job / jobs_down_, turn);
  });
}

}  // namespace quark::kernels
