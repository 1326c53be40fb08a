#include "kernels/gemm/handover.h"

namespace quark::kernels {
namespace {

constexpr int kFull = 1;  // Named barriers.
constexpr int kEmpty = 2;
constexpr int kPerAccess = 4;

}  // namespace

Handover::Handover(const GemmPlan& plan, const BlockGroup& split)
    : plan_(plan),
      split_(split),
      inbox_(shared_buffer(DType::kU8, shared_bytes(plan)).as(DType::kF32)),
      delivered_(split.size > 1 ? 1 : 0, 1) {}

int Handover::shared_bytes(const GemmPlan& plan) {
  return plan.sliced_k * plan.tile_rows * plan.tile_columns * size_of(DType::kF32);
}

Pointer Handover::slot(I32 sender, I32 receiver, int first_value) const {
  const int count = plan_.warp_rows() * plan_.tile_columns / plan_.shares() / ir::kWarpSize;
  const I32 share = sender * (plan_.epilogue_groups * plan_.row_warps) + receiver;
  return inbox_ + (share * count * ir::kWarpSize + lane_index() * kPerAccess) +
         first_value * ir::kWarpSize;
}

void Handover::send(I32 warp, const std::vector<Tile>& shares) const {
  const int threads = plan_.roles().consumer_threads();
  const I32 sender = split_.index() * plan_.sliced_k + warp / plan_.row_warps;
  if (plan_.is_persistent) barrier_wait(kEmpty, threads);
  for (const bool is_local : {false, true}) {
    for (int i = 0; i < std::ssize(shares); ++i) {
      const int owner = i / plan_.epilogue_groups;
      const I32 receiver = i % plan_.epilogue_groups * plan_.row_warps + warp % plan_.row_warps;
      const std::vector<F32> values = shares[i].registers();
      if_then(is_local ? split_.index() == owner : split_.index() != owner, [&] {
        for (int first = 0; first < std::ssize(values); first += kPerAccess) {
          const Pointer to = slot(sender, receiver, first);
          const std::vector<F32> run(&values[first], &values[first] + kPerAccess);
          is_local ? store_floats(to, run)
                   : store_in_block(split_.rank_of(owner), to, run, delivered_[0]);
        }
      });
    }
  }
  barrier_arrive(kFull, threads);
}

void Handover::open() const {
  if (plan_.is_persistent) barrier_arrive(kEmpty, plan_.roles().consumer_threads());
  if (split_.size == 1) return;
  if_then(thread_index() == 0, [&] {
    delivered_[0].arrive_expecting(shared_bytes(plan_) / split_.size * (split_.size - 1));
  });
}

void Handover::wait() const {
  barrier_wait(kFull, plan_.roles().consumer_threads());
  if (split_.size > 1) delivered_[0].wait_for_cluster(0);
}

Tile Handover::receive(I32 warp, const TileCoord& share, int first_column, int columns) const {
  const auto values_in = [&](int width) { return share.rows * width / ir::kWarpSize; };
  const auto from = [&](int sender) {
    std::vector<F32> values;
    for (int first = 0; first < values_in(columns); first += kPerAccess) {
      std::ranges::copy(
          load_floats(slot(sender, warp, values_in(first_column) + first), kPerAccess),
          std::back_inserter(values));
    }
    return Tile::from_registers(share.column_range(first_column, columns), values);
  };
  Tile total = from(0);
  for (int sender = 1; sender < split_.size * plan_.sliced_k; ++sender)
    total = total + from(sender);
  return total;
}

}  // namespace quark::kernels
