// Races in global memory. Each chain of kernels has a right form, and a wrong one that must be
// caught although the simulator's own order gives it the right result.
#include <deque>
#include <map>

#include "core/format.h"
#include "sim/simulate.h"

namespace quark::test {
namespace {

constexpr ir::Geometry kOneBlock = {.threads = 64};
constexpr ir::Geometry kTwoBlocks = {.blocks = {2, 1, 1}, .threads = 64};
constexpr ir::Geometry kThreeBlocks = {.blocks = {3, 1, 1}, .threads = 64};

Pointer named(const char* name) { return Argument{name, DType::kI32}.output(); }
Pointer counter() { return named("counter"); }
Pointer shared_data() { return named("data"); }
void put(I32 index) { store_values(shared_data() + index, {I32(7).ir()}); }
void get(I32 index) { keep(load_int(shared_data() + index)); }
void in_block(int index, const Body& body) { if_then(block_index() == index, body); }
void signal_for_block() {
  sync_block();
  signal(counter(), thread_index() == 0);
}
void start_early() {
  let_next_kernel_start();
  wait_for_previous_kernel();
}

using Chain = std::vector<std::pair<ir::Geometry, Body>>;

void run_chain(const Chain& chain) {
  struct alignas(256) Buffer {
    std::array<int32_t, kElements> values{};
  };
  std::map<std::string, Buffer> buffers;
  std::deque<sim::Program> programs;
  std::deque<std::vector<sim::Memory>> arguments;
  sim::Overlap overlap;
  for (const auto& link : chain) {
    const auto kernel = std::make_shared<const ir::Kernel>(
        build_kernel(fmt::format("number_{}", programs.size()), ir::Target::parse("sm_90a"), [&] {
          set_geometry(link.first);
          link.second();
        }));
    std::vector<sim::Memory>& memories = arguments.emplace_back();
    for (const ir::Parameter& parameter : kernel->parameters)
      memories.push_back(std::as_writable_bytes(std::span(buffers[parameter.name].values)));
    programs.emplace_back(kernel).run(memories, {}, overlap);
  }
}

testing::AssertionResult catches(std::string_view part, const std::function<Chain(bool)>& chain) {
  try {
    run_chain(chain(true));
  } catch (const KernelError& error) {
    return testing::AssertionFailure() << "the right kernels fault: " << error.what();
  }
  return throws<KernelError>([&] { run_chain(chain(false)); }, part);
}

Chain alone(const ir::Geometry& geometry, const Body& body) { return {{geometry, body}}; }

TEST(GlobalRaces, BetweenWarps) {
  EXPECT_TRUE(catches("of parameter 'data' with the write by op 'store'", [](bool right) {
    return alone(kOneBlock, [=] {
      put(thread_index());
      if (right) sync_block();
      if_then(thread_index() >= 32, [] { get(thread_index() - 32); });
    });
  }));
  EXPECT_TRUE(catches("with the read by op 'load'", [](bool right) {
    return alone(kOneBlock, [=] {
      get(thread_index());
      if (right) sync_block();
      if_then(thread_index() >= 32, [] { put(thread_index() - 32); });
    });
  }));
}

TEST(GlobalRaces, BetweenBlocksToTheByte) {
  EXPECT_TRUE(catches("race at offset 63 of parameter 'data'", [](bool right) {
    return alone(kTwoBlocks, [=] {
      store_floats(
          shared_data().as(DType::kU8) + (block_index() * (right ? 64 : 63) + thread_index()), {1});
    });
  }));
}

TEST(GlobalRaces, WithACopyInFlight) {
  EXPECT_TRUE(catches("with the read by op 'copy_async'", [](bool right) {
    return alone(kOneBlock, [=] {
      const I32 own = 4 * thread_index();
      put(own);
      copy_async(shared_buffer(DType::kI32, 256) + own, shared_data() + own);
      issue(OpCode::kCopyCommit);
      if (!right) put(own);
      issue(OpCode::kCopyWait, {0});
      if (right) put(own);
    });
  }));
}

// These would take minutes if the cost grew much faster than the work.
TEST(GlobalRaces, LongLoopsAndLongQueuesStayCheap) {
  const Body add_one = [] {
    const Pointer own = out() + 2 * thread_index();
    store_values(own, {(load_int(own) + 1).ir()});
  };
  const Body loop = [&] {
    for_range(0, 20'000, [&](I32) {
      add_one();
      sync_block();
    });
  };
  EXPECT_EQ(simulate(kOneBlock, loop, 1), Ints{20'000});
  const Body turnstile = [&] {
    await(out() + 1, block_index());
    if_then(thread_index() == 0, add_one);
    signal(out() + 1, thread_index() == 0);
  };
  EXPECT_EQ(simulate({.blocks = {600, 1, 1}}, turnstile, 2), (Ints{600, 600}));
}

TEST(Counters, OrderOnlyWhatWasReleasedAndAcquired) {
  for (const std::string_view fault :
       {"early signal", "no first barrier", "no second barrier", "no wait"}) {
    EXPECT_TRUE(catches("of parameter 'data' with the write", [=](bool right) {
      const auto has = [=](std::string_view name) { return !right && fault == name; };
      return alone(kTwoBlocks, [=] {
        in_block(0, [&] {
          if (has("early signal")) signal_for_block();
          put(thread_index());
          if (!has("no first barrier")) sync_block();
          if (!has("early signal")) signal(counter(), thread_index() == 0);
        });
        in_block(1, [&] {
          if (!has("no wait")) if_then(thread_index() == 0, [] { await(counter(), 1); });
          if (!has("no second barrier")) sync_block();
          get(thread_index());
        });
      });
    })) << fault;
  }
}

TEST(Counters, APlainFlagIsARace) {
  EXPECT_TRUE(catches("of parameter 'counter'", [](bool right) {
    return alone(kTwoBlocks, [=] {
      if_then(thread_index() == 0, [&] {
        in_block(0, [&] { right ? signal(counter()) : store_values(counter(), {I32(1).ir()}); });
        in_block(1, [] { await(counter(), 1); });
      });
    });
  }));
}

TEST(Counters, PassOrderAlongAChainOfBlocks) {
  EXPECT_TRUE(catches("with the write", [](bool right) {
    return alone(kThreeBlocks, [=] {
      if_then((block_index() == 2) | right,
              [] { await(counter() + block_index(), min(block_index(), 1)); });
      in_block(0, [] { put(thread_index()); });
      in_block(2, [] { get(thread_index()); });
      sync_block();
      signal(counter() + (block_index() + 1), thread_index() == 0);
    });
  }));
}

TEST(Counters, AWaitForSomeSignalsDoesNotSayWhich) {
  EXPECT_TRUE(catches("may count towards 1 in place of", [](bool right) {
    return alone(kThreeBlocks, [=] {
      in_block(0, [] { put(thread_index()); });
      if_then(block_index() < 2, signal_for_block);
      in_block(2, [&] {
        await(counter(), right ? 2 : 1);
        get(thread_index());
      });
    });
  }));
}

TEST(Counters, ALaterBlockMayNotBeResident) {
  EXPECT_TRUE(catches("has 0 of 1, while later blocks may not be resident", [](bool right) {
    return alone(kTwoBlocks, [=] {
      in_block(right ? 0 : 1, signal_for_block);
      in_block(right ? 1 : 0, [] { await(counter(), 1); });
    });
  }));
}

const Body kWriter = [] {
  start_early();
  put(thread_index());
};

TEST(OverlappingKernels, AReadBeforeTheGridWait) {
  EXPECT_TRUE(catches("of kernel 'number_0', which may still run", [](bool right) -> Chain {
    return {{kOneBlock, kWriter},
            {kOneBlock, [=] {
               const I32 early = load_int(shared_data() + (thread_index() + (right ? 64 : 63)));
               wait_for_previous_kernel();
               keep(early + load_int(shared_data() + thread_index()));
             }}};
  }));
}

TEST(OverlappingKernels, ATmaLoadBeforeTheGridWait) {
  EXPECT_TRUE(catches("op 'tma_load'", [](bool right) -> Chain {
    return {{kOneBlock, kWriter},
            {kOneBlock, [=] {
               const Pointer tile = shared_buffer(DType::kBf16, 512, 1024);
               const Mbarriers landed(1, 1);
               publish_mbarriers();
               if (right) wait_for_previous_kernel();
               if_then(thread_index() == 0, [&] {
                 landed[0].arrive_expecting(1024);
                 copy_box(tile, landed[0],
                          mapped_by_rows({"data", DType::kBf16, {8, 64}, {64, 1}}, 8), {0, 0});
               });
               wait_for_previous_kernel();
               landed[0].wait(0);
             }}};
  }));
}

TEST(OverlappingKernels, TheKernelBeforeLastMayStillRunToo) {
  const Body reads_early = [] {
    const I32 early = load_int(shared_data());
    wait_for_previous_kernel();
    keep(early);
  };
  EXPECT_TRUE(catches("of kernel 'number_0'", [&](bool right) -> Chain {
    const Body between = [=] {
      if (right) wait_for_previous_kernel();
      start_early();
    };
    return {{kOneBlock, kWriter}, {kOneBlock, between}, {kOneBlock, reads_early}};
  }));
}

TEST(OverlappingKernels, AGridWaitThatIsNeverReached) {
  EXPECT_TRUE(catches("never reaches its grid wait", [](bool right) -> Chain {
    return {{kOneBlock, kWriter}, {kOneBlock, [=] {
                                     if_then(load_int(counter()) == (right ? 0 : 1),
                                             [] { wait_for_previous_kernel(); });
                                   }}};
  }));
}

/// Each block reads its own scratch, writes its own tile, and signals its own counter.
const Body kTileWriter = [] {
  start_early();
  put(block_index() * 64 + thread_index() + load_int(named("scratch") + block_index()));
  sync_block();
  signal(counter() + block_index(), thread_index() == 0);
};

TEST(OverlappingKernels, WaitForTilesInPlaceOfTheGrid) {
  EXPECT_TRUE(catches("of block (1, 0, 0) of kernel 'number_0'", [](bool right) -> Chain {
    return {{kTwoBlocks, kTileWriter}, {kOneBlock, [=] {
                                          await(counter() + (right ? 1 : 0), 1);
                                          get(64 + thread_index());
                                          wait_for_previous_kernel();
                                        }}};
  }));
}

TEST(OverlappingKernels, OverwritingWhatAnotherTileStillReads) {
  EXPECT_TRUE(catches("of parameter 'scratch' with the read", [](bool right) -> Chain {
    return {{kTwoBlocks, kTileWriter}, {{}, [=] {
                                          await(counter(), 1);
                                          store_values(named("scratch") + (right ? 0 : 1),
                                                       {I32(1).ir()});
                                          wait_for_previous_kernel();
                                        }}};
  }));
}

}  // namespace
}  // namespace quark::test
