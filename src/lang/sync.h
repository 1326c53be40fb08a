// How lanes, warps, blocks and kernels wait for each other and exchange values.
#pragma once

#include "lang/memory.h"
#include "quark/lang/threads.h"

namespace quark::lang {

/// The value of lane `lane_index() ^ mask`.
template <ir::Type T>
Scalar<T> shuffle_xor(Scalar<T> x, int mask, Location where = Location::current()) {
  return Scalar<T>(emit(ir::OpCode::kShuffleXor, {x.ir()}, {T}, {mask}, where)[0]);
}

template <ir::Type T>
Scalar<T> shuffle_from(Scalar<T> x, int lane, Location where = Location::current()) {
  return Scalar<T>(emit(ir::OpCode::kShuffleLane, {x.ir()}, {T}, {lane}, where)[0]);
}

/// The value of that one of the four lanes that share this one's row of a tile. NVIDIA alone.
template <ir::Type T>
Scalar<T> shuffle_in_quad(Scalar<T> x, I32 lane, Location where = Location::current()) {
  return Scalar<T>(emit(ir::OpCode::kShuffleQuad, {x.ir(), lane.ir()}, {T}, {}, where)[0]);
}

/// Named barriers, from 1 to 15, for `threads` of the block.
void barrier_wait(int id, int threads, Location where = Location::current());
void barrier_arrive(int id, int threads, Location where = Location::current());

/// A kernel that calls this may start early. Until the call it must not write global memory, nor
/// read what kernels write. Both do nothing on targets without PDL (programmatic dependent launch).
void wait_for_previous_kernel(Location where = Location::current());
void let_next_kernel_start(Location where = Location::current());

/// Adds 1 to an i32 in global memory, and releases this thread's writes and those that barriers
/// have shown it. NVIDIA alone.
void signal(const Pointer& counter, Bool guard = true, Location where = Location::current());
/// Waits until it is at least `count`, and acquires what was released. The signals must come from
/// earlier blocks or kernels, since a later block may not be resident until this one exits.
void await(const Pointer& counter, I32 count, Location where = Location::current());

/// Counts arrivals and bytes, in phases.
class Mbarrier {
 public:
  explicit Mbarrier(ir::Value address) : address_(address) {}

  ir::Value address() const { return address_; }
  void arrive(Bool guard, Location where = Location::current()) const;
  void arrive_in_block(I32 rank, Bool guard, Location where = Location::current()) const;
  void arrive_expecting(int bytes, Location where = Location::current()) const;
  /// Until phase number `phase`, counted from 0, is complete.
  void wait(I32 phase, Location where = Location::current()) const;
  /// Likewise, for what other blocks have stored here.
  void wait_for_cluster(I32 phase, Location where = Location::current()) const;

 private:
  ir::Value address_;
};

/// Declare all of a kernel's mbarriers at its start, and then call `publish_mbarriers`.
class Mbarriers {
 public:
  Mbarriers(int count, int arrivals, Location where = Location::current());

  Mbarrier operator[](I32 index) const;

 private:
  Pointer storage_;
};

/// Waits until the mbarriers of every block in the cluster are ready for use.
void publish_mbarriers(Location where = Location::current());

}  // namespace quark::lang
