// Loads and stores: of global memory, and of this or another block's shared memory.
#include <cstring>

#include "sim/access.h"
#include "sim/handlers.h"
#include "sim/mbarrier.h"

namespace quark::sim {
namespace {

using ir::OpCode;
using Kind = History::Kind;

/// What one lane moves: `kCount` values of the type `Element`.
template <class Element, int kCount>
struct Transfer {
  using Values = std::array<Element, kCount>;
  static constexpr int kBytes = sizeof(Values);

  /// `locate(lane)` gives the checked bytes.
  template <class Locate>
  static void gather(Warp& warp, const Instruction& load, Mask lanes, const Locate& locate) {
    std::array<Words, kCount> results{};
    for (const int lane : Each(lanes)) {
      Values values;
      std::memcpy(&values, locate(lane), kBytes);
      for (int i = 0; i < kCount; ++i) results[i][lane] = values[i];
    }
    for (int i = 0; i < kCount; ++i) warp.write(warp.words[load.results[i]], results[i]);
  }

  static Lanes<Values> stored_by(const Warp& warp, const Instruction& store) {
    const auto slots = std::span(store.operands).last(kCount);
    Lanes<Values> values;
    for (int i = 0; i < kCount; ++i) {
      const Words& words = warp.words[slots[i]];
      for (int lane = 0; lane < kWarpSize; ++lane) {
        values[lane][i] = static_cast<Element>(words[lane]);
      }
    }
    return values;
  }

  template <class Locate>
  static void scatter(const Warp& warp, const Instruction& store, Mask lanes,
                      const Locate& locate) {
    const Lanes<Values> values = stored_by(warp, store);
    Lanes<std::byte*> places;
    for (const int lane : Each(lanes)) {
      places[lane] = locate(lane);
      std::memcpy(places[lane], &values[lane], kBytes);
    }
    for (const int lane : Each(lanes)) {
      if (std::memcmp(places[lane], &values[lane], kBytes) != 0) {
        warp.fail(lane, "race with another lane, which stores a different value at this address");
      }
    }
  }

  static Mask guarded(const Warp& warp, const Instruction& instruction) {
    return warp.active & lanes_where(warp.words[instruction.operands[1]]);
  }

  static auto in_global(const Warp& warp, const Instruction& instruction,
                        GlobalAccesses& accesses) {
    return [&accesses, &pointers = warp.pointers[instruction.operands[0]]](int lane) {
      return accesses.at(lane, pointers[lane], kBytes);
    };
  }

  static auto in_shared(const Warp& warp, const Instruction& instruction, Kind kind) {
    return [access = SharedAccess(warp, warp.block, kind, warp.now),
            &pointers = warp.pointers[instruction.operands[0]]](int lane) {
      return access.at(lane, pointers[lane], kBytes);
    };
  }

  static void load_global(Warp& warp, const Instruction& load) {
    GlobalAccesses reads(warp, Use::kRead, warp.now);
    gather(warp, load, guarded(warp, load), in_global(warp, load, reads));
    reads.finish();
  }

  static void load_shared(Warp& warp, const Instruction& load) {
    gather(warp, load, guarded(warp, load), in_shared(warp, load, Kind::kRead));
  }

  static void load_remote(Warp& warp, const Instruction& load) {
    gather(warp, load, warp.active, [&](int lane) {
      Block& block = warp.cluster.reach(warp, lane, warp.words[load.operands[1]][lane]);
      block.stay_for({warp.progress, load.op, &warp});
      const SharedAccess access(warp, block, Kind::kRead, warp.now);
      return access.at(lane, warp.pointers[load.operands[0]][lane], kBytes);
    });
  }

  static void store_global(Warp& warp, const Instruction& store) {
    const Mask lanes = guarded(warp, store);
    if (lanes != 0 && !warp.cluster.code.awaits && !warp.clock.knows(kPreviousKernelDone)) {
      warp.fail(first_lane(lanes),
                "writes global memory before the grid wait, while the kernel before may use it");
    }
    GlobalAccesses writes(warp, Use::kWrite, warp.now);
    scatter(warp, store, lanes, in_global(warp, store, writes));
    writes.finish();
  }

  static void store_shared(Warp& warp, const Instruction& store) {
    scatter(warp, store, guarded(warp, store), in_shared(warp, store, Kind::kWrite));
  }

  static void store_remote(Warp& warp, const Instruction& store) {
    const Lanes<Values> values = stored_by(warp, store);
    for (const int lane : Each(warp.active)) {
      Block& block = warp.cluster.reach(warp, lane, warp.words[store.operands[2]][lane]);
      const Event landed =
          count_copied_bytes(warp, lane, block, warp.pointers[store.operands[1]][lane], kBytes);
      const SharedAccess access(warp, block, Kind::kWrite, landed);
      std::byte* const place = access.at(lane, warp.pointers[store.operands[0]][lane], kBytes);
      std::memcpy(place, &values[lane], kBytes);
    }
  }

  static Handler handler(const ir::Op& op) {
    const bool global = op.operands[0].type == ir::Type::kGlobalPtr;
    if (op.code == OpCode::kStore) return global ? store_global : store_shared;
    if (op.code == OpCode::kLoadRemote) return load_remote;
    if (op.code == OpCode::kStoreRemote) return store_remote;
    return global ? load_global : load_shared;
  }
};

Handler transfer_handler(const ir::Op& op, ir::Type type, size_t count) {
  switch (ir::size_of(type) * count) {
    case 1: return Transfer<uint8_t, 1>::handler(op);
    case 2: return Transfer<uint16_t, 1>::handler(op);
    case 4: return Transfer<uint32_t, 1>::handler(op);
    case 8: return Transfer<uint32_t, 2>::handler(op);
    case 16: return Transfer<uint32_t, 4>::handler(op);
    default: return nullptr;
  }
}

}  // namespace

Handler memory_handler(const ir::Op& op) {
  switch (op.code) {
    case OpCode::kLoad:
    case OpCode::kLoadInvariant:
    case OpCode::kLoadRemote: return transfer_handler(op, op.results[0].type, op.results.size());
    case OpCode::kStore: return transfer_handler(op, op.operands[2].type, op.operands.size() - 2);
    case OpCode::kStoreRemote:
      return transfer_handler(op, op.operands[3].type, op.operands.size() - 3);
    default: return nullptr;
  }
}

}  // namespace quark::sim
