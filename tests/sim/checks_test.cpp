// Each kernel has a right form, which must run, and a wrong one, which must be caught.
#include <string>

#include "quark/lang/math.h"
#include "sim/simulate.h"

namespace quark::test {
namespace {

constexpr ir::Geometry kOneWarp = {};
constexpr ir::Geometry kTwoWarps = {.threads = 64};
constexpr ir::Geometry kWarpgroup = {.threads = 128};
constexpr ir::Geometry kTwoBlocks = {.blocks = {2, 1, 1}, .cluster = 2};

Pointer shared_ints(int count) { return shared_buffer(DType::kI32, count); }
Pointer shared_rows(int rows) { return shared_buffer(DType::kBf16, rows * 64, 1024); }
void by_first_thread(const Body& body) { if_then(thread_index() == 0, body); }

Mbarrier published_mbarrier(int arrivals) {
  const Mbarriers barriers(1, arrivals);
  publish_mbarriers();
  return barriers[0];
}

/// A tile that a TMA load has filled.
Pointer landed_rows(int rows) {
  const Pointer tile = shared_rows(rows);
  const Mbarrier landed = published_mbarrier(1);
  by_first_thread([&] {
    landed.arrive_expecting(rows * 128);
    copy_box(tile, landed, in_rows(rows), {0, 0});
  });
  landed.wait(0);
  return tile;
}

ir::Values start_square(const Pointer& tile, const ir::Values& sums = {}) {
  issue(OpCode::kWgmmaFence);
  ir::Values results = wgmma({tile.address}, tile, 8, sums);
  issue(OpCode::kWgmmaCommit);
  return results;
}

void finish_products(int pending = 0) { issue(OpCode::kWgmmaWait, {pending}); }

TEST(MemoryChecks, AFaultNamesKernelOpLineBlockAndThread) {
  const auto line = Location::current().line() + 1;
  const auto body = [] { store_int(out() + (block_index(1) * 4059 + thread_index()), 1); };
  EXPECT_TRUE(
      faults({.blocks = {1, 2, 1}, .threads = 64}, body,
             "kernel 'probe', op 'store' (tests/sim/checks_test.cpp:" + std::to_string(line) +
                 "), block (0, 1, 0), thread 37: out of bounds: 4 bytes at offset 16384 of "
                 "parameter 'out', which has 16384 bytes"));
}

TEST(MemoryChecks, GlobalBoundsAndAlignment) {
  EXPECT_TRUE(catches("out of bounds: 4 bytes at offset -4", kOneWarp, [](bool right) {
    keep(load_values(in() + (thread_index() - 1), I32::kType, 1, thread_index() >= int{right})[0]);
  }));
  EXPECT_TRUE(catches("misaligned: offset 8", kOneWarp, [](bool right) {
    keep(load_values(in() + (right ? 4 : 2), I32::kType, 4)[0]);
  }));
}

TEST(MemoryChecks, SharedBoundsAndAlignment) {
  EXPECT_TRUE(catches("thread 31: out of bounds", kOneWarp, [](bool right) {
    store_int(shared_ints(32) + (thread_index() + (right ? 0 : 1)), 1);
    store_int(shared_ints(32) + thread_index(), 2);  // The neighbour that it would land in.
  }));
  EXPECT_TRUE(catches("misaligned", kOneWarp, [](bool right) {
    store_values(shared_ints(8) + (right ? 2 : 1), {I32(1).ir(), I32(2).ir()});
  }));
}

TEST(MemoryChecks, UnwrittenSharedMemoryToTheByte) {
  EXPECT_TRUE(catches("thread 7: read of unwritten shared memory", kOneWarp, [](bool right) {
    const Pointer bytes = shared_buffer(DType::kU8, 32);
    store_floats(bytes + thread_index(), {1.0F}, thread_index() < (right ? 32 : 31));
    keep(load_int(bytes.as(DType::kI32) + thread_index() % 8));
  }));
}

TEST(MemoryChecks, GlobalWriteBeforeTheGridWait) {
  EXPECT_TRUE(catches("before the grid wait", kTwoWarps, [](bool right) {
    if_then(warp_index() == 0, [] { wait_for_previous_kernel(); });
    if (right) sync_block();
    keep(1);
  }));
}

TEST(OperandChecks, RangesThatTheHardwareNeeds) {
  const auto lane = [] { return load_int(in() + thread_index()); };
  EXPECT_TRUE(
      catches("got -1 and 3", kOneWarp, [&](bool right) { keep((lane() - (right ? 0 : 1)) / 3); }));
  EXPECT_TRUE(catches("got 7 and 0", kOneWarp, [&](bool right) {
    if_then(lane() >= int{right}, [&] { keep(7 % lane()); });
  }));
  EXPECT_TRUE(catches("shift of 0 to 31, got 32", kOneWarp,
                      [&](bool right) { keep(1 << (lane() + (right ? 0 : 1))); }));
  EXPECT_TRUE(catches("within -pi..pi", kOneWarp, [&](bool right) {
    keep(lang::sin(convert<F32>(lane()) * (right ? 0.1F : 0.2F)).ir());
  }));
}

TEST(OperandChecks, ALoopsStepIsPositive) {
  EXPECT_TRUE(catches("the step must be positive, but is 0", kOneWarp, [](bool right) {
    const I32 step = load_int(in() + (right ? 3 : 0));
    const ir::Region body = builder().region({I32::kType}, [](const ir::Values& index) {
      keep(index[0]);
      return ir::Values();
    });
    builder().emit(OpCode::kFor, {I32(0).ir(), I32(8).ir(), step.ir()}, {}, {}, {body});
  }));
}

TEST(OperandChecks, CollectivesNeedEveryLane) {
  const std::vector<Body> collectives = {
      [] { keep(shuffle_xor(thread_index(), 1)); },
      [] { sync_block(); },
      [] { sync_cluster(); },
      [] { issue(OpCode::kWgmmaFence); },
      [] {
        ir::Values operands(6, pack({1, 2}, DType::kF16));
        operands.resize(10, F32(0).ir());
        keep(emit(OpCode::kMma, operands, std::vector(4, F32::kType))[0]);
      },
  };
  for (const Body& collective : collectives) {
    EXPECT_TRUE(catches("thread 127: all 32 lanes must take part", kWarpgroup, [&](bool right) {
      if_then(load_int(in() + thread_index()) < (right ? 128 : 127), collective);
    }));
  }
}

TEST(RaceChecks, ReadAfterWrite) {
  EXPECT_TRUE(catches("with the write by op 'store'", kTwoWarps, [](bool right) {
    const Pointer shared = shared_ints(1);
    store_int(shared, 1, thread_index() == 0);
    if (right) sync_block();
    keep(load_int(shared));
  }));
}

// The wrong kernel's writer is ordered after the latest reader, but not after the one before.
TEST(RaceChecks, WriteAfterAnyOfSeveralReads) {
  EXPECT_TRUE(catches("with the read by op 'load'", {.threads = 96}, [](bool right) {
    const Pointer shared = shared_ints(1);
    store_int(shared, 1, thread_index() == 0);
    sync_block();
    keep(load_int(shared));
    if_then(warp_index() < (right ? 3 : 2), [&] { barrier_wait(1, right ? 96 : 64); });
    store_int(shared, 2, thread_index() == 0);
  }));
}

TEST(RaceChecks, WarpsMayShareAWordButNotAByte) {
  EXPECT_TRUE(catches("race on shared address 1", kTwoWarps, [](bool right) {
    const Pointer bytes = shared_buffer(DType::kU8, 4);
    store_floats(bytes + (right ? warp_index() : I32(1)), {1.0F}, lane_index() == 0);
  }));
}

TEST(RaceChecks, LanesMustAgreeOnWhatTheyStoreAtOneAddress) {
  EXPECT_TRUE(catches("race with another lane", kOneWarp, [](bool right) {
    store_int(out() + thread_index() / 2, thread_index() / (right ? 2 : 1));
  }));
}

TEST(RaceChecks, ArrivingOrdersNothingForTheWarpThatGoesOn) {
  EXPECT_TRUE(catches("race", kTwoWarps, [](bool right) {
    const Pointer shared = shared_ints(1);
    const auto produce = [&] {
      store_int(shared, 1);
      barrier_wait(1, 64);
    };
    const auto consume = [&] {
      (right ? barrier_wait : barrier_arrive)(1, 64, Location::current());
      keep(load_int(shared));
    };
    if_else(warp_index() == 0, produce, consume);
  }));
}

TEST(BarrierChecks, DeadlockSaysWhatEachWarpWaitsFor) {
  const auto body = [] {
    const Mbarrier barrier = published_mbarrier(1);
    by_first_thread([&] { barrier.arrive_expecting(64); });
    if_then(warp_index() < 2, [] { barrier_wait(5, 96); });
    if_then(warp_index() == 2, [&] { barrier.wait(0); });
  };
  for (const char* part :
       {"deadlock; warps 0-1 of block (0, 0, 0) stuck in op 'barrier'",
        "barrier 5, which has 64 of 96 threads; warp 2 of block (0, 0, 0) stuck in",
        "lacks 0 arrivals and 64 bytes; warp 3 of block (0, 0, 0) exited"}) {
    EXPECT_TRUE(faults(kWarpgroup, body, part));
  }
}

TEST(BarrierChecks, WarpsMustAgreeOnTheCount) {
  EXPECT_TRUE(catches("is for 32 threads here, but for 64", kTwoWarps, [](bool right) {
    if_else(
        warp_index() == 0, [] { barrier_arrive(1, 64); },
        [&] { barrier_wait(1, right ? 64 : 32); });
  }));
}

TEST(AsyncCopyChecks, AWaitCoversOnlyOldEnoughGroups) {
  EXPECT_TRUE(catches("may still be in flight", kOneWarp, [](bool right) {
    const Pointer own = shared_ints(256) + thread_index() * 4;
    for (const int stage : {0, 128}) {
      copy_async(own + stage, in());
      issue(OpCode::kCopyCommit);
    }
    issue(OpCode::kCopyWait, {1});
    keep(load_int(own + (right ? 0 : 128)));
    issue(OpCode::kCopyWait, {0});
  }));
}

TEST(AsyncCopyChecks, AWaitCoversOnlyCommittedCopiesOfItsOwnLanes) {
  for (const OpCode partial : {OpCode::kCopyCommit, OpCode::kCopyWait}) {
    EXPECT_TRUE(catches("may still be in flight", kOneWarp, [&](bool right) {
      const Pointer own = shared_ints(128) + thread_index() * 4;
      copy_async(own, in());
      for (const OpCode code : {OpCode::kCopyCommit, OpCode::kCopyWait}) {
        if_then(thread_index() < (right || code != partial ? 32 : 16), [&] { issue(code); });
      }
      keep(load_int(own));
    }));
  }
}

TEST(AsyncCopyChecks, OtherWarpsNeedABarrierAfterTheWait) {
  EXPECT_TRUE(catches("with the write by op 'copy_async'", kTwoWarps, [](bool right) {
    const Pointer shared = shared_ints(256);
    copy_async(shared + thread_index() * 4, in());
    issue(OpCode::kCopyCommit);
    if (!right) sync_block();
    issue(OpCode::kCopyWait, {0});
    if (right) sync_block();
    keep(load_int(shared + (thread_index() ^ 32) * 4));
  }));
}

TEST(AsyncCopyChecks, ABlockMustOutliveItsCopies) {
  EXPECT_TRUE(catches("may exit while this op", kOneWarp, [](bool right) {
    copy_async(shared_ints(128) + thread_index() * 4, in());
    issue(OpCode::kCopyCommit);
    issue(OpCode::kCopyWait, {right ? 0 : 1});
  }));
  EXPECT_TRUE(catches("may exit while this op", kOneWarp, [](bool right) {
    const Mbarrier landed = published_mbarrier(1);
    by_first_thread([&] {
      landed.arrive_expecting(1024);
      copy_box(shared_rows(8), landed, in_rows(8), {0, 0});
    });
    if (right) landed.wait(0);
  }));
}

TEST(TmaLoadChecks, DataIsInFlightUntilItsPhaseIsAwaited) {
  EXPECT_TRUE(catches("with the write by op 'tma_load'", kOneWarp, [](bool right) {
    const Pointer tile = shared_rows(8);
    const Mbarrier landed = published_mbarrier(1);
    by_first_thread([&] {
      landed.arrive_expecting(1024);
      copy_box(tile, landed, in_rows(8), {0, 0});
    });
    if (right) landed.wait(0);
    keep(load_int(tile.as(DType::kI32)));
  }));
}

TEST(TmaLoadChecks, BytesMustAddUp) {
  const auto two_copies = [](int expected) {
    const Mbarrier landed = published_mbarrier(1);
    by_first_thread([&] {
      landed.arrive_expecting(expected);
      for (const int row : {0, 8}) copy_box(shared_rows(8), landed, in_rows(8), {0, row});
    });
    landed.wait(0);
  };
  EXPECT_TRUE(catches("expects too few", kOneWarp, [&](bool r) { two_copies(r ? 2048 : 1024); }));
  EXPECT_TRUE(faults(kOneWarp, [&] { two_copies(2064); }, "lacks 0 arrivals and 16 bytes"));
}

TEST(TmaLoadChecks, BoundsAndAlignment) {
  const auto copy = [](int to, int column, int rows) {
    return [=] {
      const Mbarrier landed = published_mbarrier(1);
      by_first_thread([&] {
        landed.arrive_expecting(1024);
        copy_box(shared_rows(16) + to * 64, landed, in_rows(8, rows), {column, 124});
      });
      landed.wait(0);
    };
  };
  EXPECT_NO_THROW(simulate(kOneWarp, copy(8, 8, 128)));
  EXPECT_TRUE(faults(kOneWarp, copy(4, 8, 128), "not aligned to 1024 bytes"));
  EXPECT_TRUE(faults(kOneWarp, copy(16, 8, 128), "out of bounds: 1024 bytes at offset 2048"));
  EXPECT_TRUE(faults(kOneWarp, copy(8, 4, 128), "innermost coordinate 4"));
  EXPECT_TRUE(faults(kOneWarp, copy(8, 8, 129), "of parameter 'in'"));
}

TEST(MbarrierChecks, InitComesFirst) {
  EXPECT_TRUE(catches("may not be initialised", kTwoWarps, [](bool right) {
    const Mbarriers barriers(1, 64);
    if (right) sync_block();
    barriers[0].arrive(true);
  }));
  EXPECT_TRUE(catches("no init fence", kOneWarp, [](bool right) {
    const Mbarriers landed(1, 1);
    if (right) issue(OpCode::kMbarrierInitFence);
    by_first_thread([&] {
      landed[0].arrive_expecting(1024);
      copy_box(shared_rows(8), landed[0], in_rows(8), {0, 0});
    });
    landed[0].wait(0);
  }));
}

TEST(MbarrierChecks, ItsBytesAreNotData) {
  EXPECT_TRUE(catches("holds an mbarrier", kOneWarp, [](bool right) {
    const Pointer shared = shared_ints(4);
    by_first_thread([&] { emit(OpCode::kMbarrierInit, {shared.address}, {}, {1}); });
    store_int(shared + (right ? 2 : 1), 1);
  }));
}

TEST(MbarrierChecks, AnArrivalMustBelongToOnePhase) {
  EXPECT_TRUE(catches("thread 1: phase 0 of the mbarrier", kOneWarp, [](bool right) {
    published_mbarrier(1).arrive(thread_index() < (right ? 1 : 2));
  }));
  EXPECT_TRUE(catches("completes without this op", kTwoWarps, [](bool right) {
    const Mbarrier barrier = published_mbarrier(2);
    barrier.arrive(lane_index() == 0);
    if (right) sync_block();
    barrier.arrive(lane_index() == 0);
  }));
  EXPECT_TRUE(faults(
      kOneWarp, [] { published_mbarrier(1).arrive_expecting(16); }, "already has all 1 arrivals"));
}

TEST(MbarrierChecks, AWaitMustNotSkipAPhase) {
  EXPECT_TRUE(catches("could pass early", kTwoWarps, [](bool right) {
    const Mbarrier barrier = published_mbarrier(1);
    sync_block();  // So that warp 0 goes first.
    barrier.arrive(thread_index() == 0);
    if_then(warp_index() == 0, [&] { barrier.wait(0); });
    if (right) sync_block();
    barrier.arrive(thread_index() == 0);
    barrier.wait(1);
  }));
}

TEST(ClusterChecks, RemoteLoadsNeedAReleasingBarrier) {
  EXPECT_TRUE(catches("race", kTwoBlocks, [](bool right) {
    const Pointer shared = shared_ints(1);
    store_int(shared, 1);
    sync_cluster(/*relaxed=*/!right);
    keep(load_remote(shared, cluster_rank() ^ 1, I32::kType, 1)[0]);
    sync_cluster(/*relaxed=*/true);
  }));
}

// One order of blocks meets the exit first, and the other the load.
TEST(ClusterChecks, ABlockMustOutliveItsReaders) {
  for (const int reader : {0, 1}) {
    EXPECT_TRUE(catches(reader == 0 ? "has exited" : "may exit", kTwoBlocks, [&](bool right) {
      const Pointer shared = shared_ints(1);
      store_int(shared, 1);
      sync_cluster();
      if_then(cluster_rank() == reader,
              [&] { keep(load_remote(shared, 1 - reader, I32::kType, 1)[0]); });
      if (right) sync_cluster();
    }));
  }
}

TEST(ClusterChecks, RemoteStoresAreInFlightUntilAwaited) {
  EXPECT_TRUE(catches("with the write by op 'store_remote'", kTwoBlocks, [](bool right) {
    const Pointer own = shared_ints(32) + thread_index();
    const Mbarrier delivered = published_mbarrier(1);
    by_first_thread([&] { delivered.arrive_expecting(128); });
    store_remote(own, delivered, cluster_rank() ^ 1, {thread_index().ir()});
    sync_cluster();
    if (right) delivered.wait(0);
    keep(load_int(own));
  }));
}

TEST(ClusterChecks, RanksAndTheBarriersProtocol) {
  EXPECT_TRUE(faults(
      kTwoBlocks, [] { published_mbarrier(1).arrive_in_block(2, true); }, "rank 2 is outside"));
  EXPECT_TRUE(faults(kTwoBlocks, [] { issue(OpCode::kClusterWait); }, "without having arrived"));
  const auto arrive_twice = [] {
    issue(OpCode::kClusterArrive);
    sync_cluster();
  };
  EXPECT_TRUE(faults(kTwoBlocks, arrive_twice, "without having waited"));
}

TEST(ClusterChecks, TheBarrierDoesNotWaitForWarpsThatHaveExited) {
  const auto body = [] {
    if_then(block_index() == 0, [] {
      sync_cluster();
      keep(1);
    });
  };
  EXPECT_EQ(simulate(kTwoBlocks, body), Ints(32, 1));
}

TEST(WgmmaChecks, RegistersAreHeldUntilTheirGroupIsRetired) {
  EXPECT_TRUE(catches("reads a register of op 'wgmma_shared'", kWarpgroup, [](bool right) {
    const Pointer tile = landed_rows(64);
    const ir::Values older = start_square(tile);
    const ir::Values newer = start_square(tile);
    finish_products(1);
    keep((right ? older : newer)[0]);
    finish_products();
  }));
  EXPECT_TRUE(catches("writes a register of op 'wgmma_registers'", kWarpgroup, [](bool right) {
    const Pointer tile = landed_rows(64);
    for_range(0, 2, [&](I32 step) {
      const ir::Values a = load_values(in() + step * 4, ir::Type::kBf16x2, 4);
      issue(OpCode::kWgmmaFence);
      wgmma(a, tile, 8, {});
      issue(OpCode::kWgmmaCommit);
      finish_products(right ? 0 : 1);
    });
    finish_products();
  }));
}

TEST(WgmmaChecks, AFenceFollowsWritesOfItsRegisters) {
  EXPECT_TRUE(catches("needs a wgmma fence after op 'load_invariant'", kWarpgroup, [](bool right) {
    const Pointer tile = landed_rows(64);
    if (!right) issue(OpCode::kWgmmaFence);
    const ir::Values sums = load_values(in(), F32::kType, 4);
    if (right) issue(OpCode::kWgmmaFence);
    wgmma({tile.address}, tile, 8, sums);
    issue(OpCode::kWgmmaCommit);
    finish_products();
  }));
  EXPECT_TRUE(catches("the copy of its accumulator", kWarpgroup, [](bool right) {
    const ir::Values sums = load_values(in(), F32::kType, 4);
    const ir::Values results = start_square(landed_rows(64), sums);
    finish_products();
    keep((right ? results : sums)[0]);
  }));
  const auto unfenced = [] {
    const Pointer tile = landed_rows(64);
    wgmma({tile.address}, tile, 8, {});
  };
  EXPECT_TRUE(faults(kWarpgroup, unfenced, "before the first wgmma"));
}

TEST(WgmmaChecks, ABlockMustOutliveItsProducts) {
  EXPECT_TRUE(catches("may exit while this op", kWarpgroup, [](bool right) {
    start_square(landed_rows(64));
    finish_products(right ? 0 : 1);
  }));
}

TEST(WgmmaChecks, Operands) {
  const auto multiply = [](const std::function<Pointer()>& make_b) {
    return [=] {
      const Pointer b = make_b();
      issue(OpCode::kWgmmaFence);
      wgmma({landed_rows(64).address}, b, 16, {});
      issue(OpCode::kWgmmaCommit);
      finish_products();
    };
  };
  const auto at = [](int row) { return [=] { return landed_rows(24) + row * 64; }; };
  EXPECT_NO_THROW(simulate(kWarpgroup, multiply(at(8))));
  EXPECT_TRUE(faults(kWarpgroup, multiply(at(4)), "a row that is a multiple of 8"));
  EXPECT_TRUE(faults(kWarpgroup, multiply(at(16)), "out of bounds"));
  EXPECT_TRUE(faults(kTwoWarps, multiply(at(8)), "needs a whole warpgroup"));
  EXPECT_TRUE(faults(kWarpgroup, multiply([] { return landed_rows(24) + lane_index() * 8; }),
                     "lanes disagree"));
  const auto stored = [] {
    const Pointer tile = shared_rows(16);
    store_values(tile + thread_index() * 8, ir::Values(4, I32(0).ir()));
    sync_block();
    return tile;
  };
  EXPECT_TRUE(faults(kWarpgroup, multiply(stored), "without a proxy fence"));
  const auto fenced_too_early = [&] {
    issue(OpCode::kProxyFence);
    return stored();
  };
  EXPECT_TRUE(faults(kWarpgroup, multiply(fenced_too_early), "without a proxy fence"));
  const auto copied = [](bool waits_first) {
    return [=] {
      const Pointer tile = shared_rows(16);
      copy_async(tile + thread_index() * 8, in());
      issue(OpCode::kCopyCommit);
      if (waits_first) issue(OpCode::kCopyWait);
      issue(OpCode::kProxyFence);
      issue(OpCode::kCopyWait);
      sync_block();
      return tile;
    };
  };
  EXPECT_NO_THROW(simulate(kWarpgroup, multiply(copied(true))));
  EXPECT_TRUE(faults(kWarpgroup, multiply(copied(false)), "without a proxy fence"));
}

TEST(WgmmaChecks, RegistersCanOnlyBeTakenOnceGivenUp) {
  EXPECT_TRUE(catches("registers that no other warp gives up", {.threads = 384}, [](bool right) {
    if_else(
        warp_index() < 8, [] { issue(OpCode::kSetRegisters, {240, 1}); },
        [&] { issue(OpCode::kSetRegisters, {right ? 24 : 40, 0}); });
  }));
}

/// Two blocks share each tile by multicast. In each, one thread produces and a warpgroup consumes.
struct Pipeline {
  static constexpr int kStages = 2;
  static constexpr int kSteps = 7;
  static constexpr ir::Geometry kGeometry = {.blocks = {2, 1, 1}, .threads = 160, .cluster = 2};

  int releasing_warps = 4;
  int unfinished_at_release = 0;
  bool release_to_peer = true;

  void operator()() const {
    const Pointer tiles = shared_rows(kStages * 64);
    const Mbarriers full(kStages, 1);
    const Mbarriers empty(kStages, releasing_warps * (release_to_peer ? 2 : 1));
    publish_mbarriers();
    const auto produce = [&](I32 step) {
      const I32 stage = step % kStages;
      if_then(step >= kStages, [&] { empty[stage].wait(step / kStages - 1); });
      full[stage].arrive_expecting(64 * 128);
      copy_box(tiles + (stage * 64 + cluster_rank() * 32) * 64, full[stage], in_rows(32), {0, 0},
               0b11);
    };
    const auto consume = [&](I32 step) {
      const I32 stage = step % kStages;
      full[stage].wait(step / kStages);
      start_square(tiles + stage * (64 * 64));
      finish_products(unfinished_at_release);
      const Bool releases = (step + kStages < kSteps) & (warp_index() < releasing_warps) &
                            (lane_index() < (release_to_peer ? 2 : 1));
      empty[stage].arrive_in_block(cluster_rank() ^ (lane_index() % 2), releases);
    };
    if_then(thread_index() == 128, [&] { for_range(0, kSteps, produce); });
    if_then(thread_index() < 128, [&] {
      for_range(0, kSteps, consume);
      finish_products();
    });
  }
};

TEST(PipelineChecks, AStageIsReleasedByEachWarpOrByOneForItsWarpgroup) {
  EXPECT_NO_THROW(simulate(Pipeline::kGeometry, Pipeline{.releasing_warps = 4}));
  EXPECT_NO_THROW(simulate(Pipeline::kGeometry, Pipeline{.releasing_warps = 1}));
}

TEST(PipelineChecks, AStageIsReleasedOnlyAfterItsWgmma) {
  EXPECT_TRUE(faults(Pipeline::kGeometry, Pipeline{.unfinished_at_release = 1},
                     "with the read by op 'wgmma_shared'"));
}

TEST(PipelineChecks, AMulticastWaitsForEveryReceiver) {
  EXPECT_TRUE(faults(Pipeline::kGeometry, Pipeline{.release_to_peer = false}, "op 'tma_load'"));
}

}  // namespace
}  // namespace quark::test
