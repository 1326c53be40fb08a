#include "lang/cluster.h"

#include "lang/kernel.h"
#include "quark/lang/control.h"

namespace quark::lang {

constexpr int kValuesPerStore = 4;

I32 BlockGroup::index() const { return cluster_rank() / stride % size; }

I32 BlockGroup::rank_of(I32 member) const { return cluster_rank() + (member - index()) * stride; }

I32 BlockGroup::rank_mask() const {
  int mask = 0;
  for (int member = 0; member < size; ++member) mask |= 1 << (member * stride);
  return mask << rank_of(0);
}

void store_in_block(I32 rank, const Pointer& to, const std::vector<F32>& values,
                    const Mbarrier& barrier, Location where) {
  ir::Values operands = {to.address, barrier.address(), rank.ir()};
  for (const F32 value : values) operands.push_back(value.ir());
  emit(ir::OpCode::kStoreRemote, std::move(operands), {}, {}, where);
}

ClusterSum::ClusterSum(const BlockGroup& group, int threads, int share_size)
    : group_(group),
      threads_(threads),
      share_size_(share_size),
      inbox_(
          shared_buffer(DType::kU8, shared_bytes(group.size, threads, share_size)).as(DType::kF32)),
      delivered_(group.size > 1 ? 1 : 0, 1) {}

int ClusterSum::shared_bytes(int blocks, int threads, int share_size) {
  return (blocks - 1) * threads * share_size * size_of(DType::kF32);
}

// Senders are numbered from the block after the owner, round the group.
Pointer ClusterSum::slot(I32 sender, int first_value) const {
  return inbox_ +
         ((sender * share_size_ + first_value) * threads_ + thread_index() * kValuesPerStore);
}

void ClusterSum::send(const std::vector<F32>& share, int owner) const {
  const I32 sender = (group_.index() + (group_.size - owner - 1)) % group_.size;
  for (int first = 0; first < share_size_; first += kValuesPerStore) {
    const auto run = share.begin() + first;
    store_in_block(group_.rank_of(owner), slot(sender, first), {run, run + kValuesPerStore},
                   delivered_[0]);
  }
}

std::vector<F32> ClusterSum::reduce(const std::vector<std::vector<F32>>& shares) const {
  std::vector<F32> total = shares.at(0);
  if (group_.size == 1) return total;

  if_then(thread_index() == 0, [&] {
    delivered_[0].arrive_expecting(shared_bytes(group_.size, threads_, share_size_));
  });
  for (int owner = 0; owner < group_.size; ++owner) {
    if_then(group_.index() != owner, [&] { send(shares.at(owner), owner); });
  }
  for (int owner = 1; owner < group_.size; ++owner) {
    const Bool is_own = group_.index() == owner;
    for (int i = 0; i < share_size_; ++i) total[i] = select(is_own, shares[owner][i], total[i]);
  }

  delivered_[0].wait_for_cluster(0);
  for (int sender = 0; sender < group_.size - 1; ++sender) {
    for (int first = 0; first < share_size_; first += kValuesPerStore) {
      const std::vector<F32> received = load_floats(slot(sender, first), kValuesPerStore);
      for (int i = 0; i < kValuesPerStore; ++i) total[first + i] = total[first + i] + received[i];
    }
  }
  return total;
}

}  // namespace quark::lang
