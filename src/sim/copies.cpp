// Asynchronous copies from global to shared memory: `cp.async`, and TMA loads.
#include <algorithm>
#include <cstring>

#include "sim/access.h"
#include "sim/handlers.h"
#include "sim/mbarrier.h"

namespace quark::sim {
namespace {

using ir::OpCode;

constexpr int kCopyBytes = 16;

void copy_async(Warp& warp, const Instruction& instruction) {
  AsyncCopies& copies = warp.copies;
  ++copies.latest.time;
  copies.pending.push_back({copies.latest.time, warp.active, copies.committed});

  const Pointers& to = warp.pointers[instruction.operands[0]];
  const Pointers& from = warp.pointers[instruction.operands[1]];
  const Words& guard = warp.words[instruction.operands[2]];
  const int bytes = instruction.op->attributes[1] != 0 ? 4 : kCopyBytes;
  const SharedAccess access(warp, warp.block, History::Kind::kWrite, copies.latest);
  GlobalAccesses reads(warp, Use::kRead, copies.latest);
  for (const int lane : Each(warp.active)) {
    std::byte* const place = access.at(lane, to[lane], bytes);
    if (guard[lane] != 0) {
      std::memcpy(place, reads.at(lane, from[lane], bytes), bytes);
    } else {
      std::memset(place, 0, bytes);
    }
  }
  reads.finish();
}

void commit_copies(Warp& warp, const Instruction& /*instruction*/) {
  for (const int lane : Each(warp.active)) ++warp.copies.committed[lane];
}

void wait_for_copies(Warp& warp, const Instruction& instruction) {
  const auto allowed = static_cast<uint32_t>(instruction.op->attributes[0]);
  AsyncCopies& copies = warp.copies;
  for (AsyncCopies::Pending& copy : copies.pending) {
    Words finished;
    for (int lane = 0; lane < kWarpSize; ++lane) {
      finished[lane] = copies.committed[lane] - copy.groups[lane] > allowed ? 1 : 0;
    }
    copy.lanes &= ~(warp.active & lanes_where(finished));
  }
  auto oldest = copies.pending.begin();
  for (; oldest != copies.pending.end() && oldest->lanes == 0; ++oldest) {
    warp.clock.learn({copies.latest.agent, oldest->time});
  }
  copies.pending.erase(copies.pending.begin(), oldest);
}

/// The part of a tensor that one lane's TMA load names, as rows of 128 bytes.
class Box {
 public:
  Box(const Warp& warp, const Instruction& copy, int lane)
      : lane_(lane),
        parameter_(warp.words[copy.operands[2]][lane]),
        map_(warp.cluster.kernel.parameters[parameter_].map.value()),
        element_bytes_(size_of(warp.cluster.kernel.parameters[parameter_].dtype)) {
    for (size_t axis = 0; axis < map_.box.size(); ++axis) {
      corner_.at(axis) = static_cast<int32_t>(warp.words[copy.operands[4 + axis]][lane]);
      extents_.at(axis) = map_.extents[axis].at(warp.cluster.numbers);
      strides_.at(axis) = map_.strides[axis].at(warp.cluster.numbers);
    }
    if (corner_[0] * element_bytes_ % kCopyBytes != 0) {
      warp.fail(lane, "misaligned: the innermost coordinate {} is not a multiple of 16 bytes",
                corner_[0]);
    }
  }

  int bytes() const { return static_cast<int>(element_count(map_.box)) * element_bytes_; }

  using Row = std::array<std::byte, kSwizzleRowBytes>;

  Row row(int64_t index, GlobalAccesses& reads) const {
    Row row{};
    const int64_t begin = std::max<int64_t>(corner_[0], 0);
    const int64_t end = std::min(corner_[0] + map_.box[0], extents_[0]);
    if (begin >= end) return row;
    int64_t element = begin;
    for (size_t axis = 1; axis < map_.box.size(); ++axis) {
      const int64_t coordinate = corner_[axis] + index % map_.box[axis];
      if (coordinate < 0 || coordinate >= extents_[axis]) return row;
      element += coordinate * strides_[axis];
      index /= map_.box[axis];
    }
    const Pointer from = Pointer::to_start_of(parameter_) + element * element_bytes_;
    const int bytes = static_cast<int>(end - begin) * element_bytes_;
    std::memcpy(&row[(begin - corner_[0]) * element_bytes_],
                reads.at(lane_, from, bytes, kCopyBytes), bytes);
    return row;
  }

 private:
  int lane_;
  uint32_t parameter_;
  const ir::TensorMap& map_;
  int element_bytes_;
  std::array<int64_t, 5> corner_{};
  std::array<int64_t, 5> extents_{};
  std::array<int64_t, 5> strides_{};
};

void deliver(Warp& warp, const Instruction& copy, int lane, const Box& box, Block& receiver) {
  const int bytes = box.bytes();
  const int start =
      shared_address(warp, lane, warp.pointers[copy.operands[0]][lane], bytes, kSwizzlePeriod);
  const Event landed =
      count_copied_bytes(warp, lane, receiver, warp.pointers[copy.operands[1]][lane], bytes);
  const SharedAccess access(warp, receiver, History::Kind::kWrite, landed);
  GlobalAccesses reads(warp, Use::kRead, landed);
  for (int index = 0; index < bytes / kSwizzleRowBytes; ++index) {
    const Box::Row row = box.row(index, reads);
    const int address = start + index * kSwizzleRowBytes;
    std::byte* const place = access.at(lane, address, kSwizzleRowBytes);
    for (int at = 0; at < kSwizzleRowBytes; at += kSwizzleChunkBytes) {
      std::memcpy(place + (swizzled(address + at) - address), &row[at], kSwizzleChunkBytes);
    }
  }
  reads.finish();
}

void tma_load(Warp& warp, const Instruction& copy) {
  const bool multicast = copy.op->attributes[0] != 0;
  for (const int lane : Each(warp.active)) {
    const Box box(warp, copy, lane);
    const Mask receivers =
        multicast ? warp.words[copy.operands[3]][lane] : Mask{1} << warp.block.rank;
    for (const int rank : Each(receivers)) {
      deliver(warp, copy, lane, box, warp.cluster.reach(warp, lane, rank));
    }
  }
}

void prefetch(Warp& warp, const Instruction& instruction) {
  const auto bytes = static_cast<int>(instruction.op->attributes[0]);
  for (const int lane : Each(warp.active)) {
    global_bytes(warp, lane, warp.pointers[instruction.operands[0]][lane], bytes, kCopyBytes);
  }
}

void proxy_fence(Warp& warp, const Instruction& /*instruction*/) {
  warp.require_all_lanes();
  warp.tick(warp.now);
  const AsyncCopies& copies = warp.copies;
  warp.proxy_fences.push_back(
      {warp.now, copies.pending.empty() ? copies.latest.time : copies.pending.front().time - 1});
}

}  // namespace

Handler copy_handler(const ir::Op& op) {
  switch (op.code) {
    case OpCode::kCopyAsync: return copy_async;
    case OpCode::kCopyCommit: return commit_copies;
    case OpCode::kCopyWait: return wait_for_copies;
    case OpCode::kTmaLoad: return tma_load;
    case OpCode::kPrefetch: return prefetch;
    case OpCode::kProxyFence: return proxy_fence;
    case OpCode::kPrefetchTensorMap: return do_nothing;
    default: return nullptr;
  }
}

}  // namespace quark::sim
