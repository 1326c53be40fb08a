// The checks that stand between a pointer and the bytes it points to.
#pragma once

#include <cstddef>
#include <cstdint>

#include "sim/machine.h"

namespace quark::sim {

[[noreturn]] void fail_global_access(const Warp& warp, int lane, Pointer pointer, int bytes,
                                     int alignment);
[[noreturn]] void fail_shared_access(const Warp& warp, int lane, Pointer pointer, int bytes,
                                     int alignment);
[[noreturn]] void fail_conflict(const Warp& warp, int lane, int address,
                                const History::Conflict& conflict);

inline bool fits(Pointer pointer, int bytes, int64_t size) {
  return pointer.offset() >= 0 && pointer.offset() + bytes <= size;
}

inline std::byte* global_bytes(const Warp& warp, int lane, Pointer pointer, int bytes,
                               int alignment) {
  const std::span<const Memory> arguments = warp.cluster.arguments;
  if (pointer.buffer() < arguments.size()) {
    const Memory memory = arguments[pointer.buffer()];
    if (fits(pointer, bytes, std::ssize(memory))) {
      std::byte* const address = memory.data() + pointer.offset();
      if ((reinterpret_cast<uintptr_t>(address) & (alignment - 1)) == 0) return address;
    }
  }
  fail_global_access(warp, lane, pointer, bytes, alignment);
}

/// What a warp's current op does to global memory. It is over at the event `done`. Call `finish`
/// after its last lane.
class GlobalAccesses {
 public:
  GlobalAccesses(Warp& warp, Use use, Event done)
      : warp_(warp),
        use_(use),
        done_(done),
        least_watch_(use != Use::kRead                       ? Overlap::Watch::kNone
                     : warp.clock.knows(kPreviousKernelDone) ? Overlap::Watch::kAll
                                                             : Overlap::Watch::kBeforeWait) {}

  std::byte* at(int lane, Pointer pointer, int bytes, int alignment) {
    std::byte* const address = global_bytes(warp_, lane, pointer, bytes, alignment);
    if (warp_.cluster.watches[pointer.buffer()] >= least_watch_) log(lane, pointer, address, bytes);
    return address;
  }
  /// For an access that must be aligned to its size.
  std::byte* at(int lane, Pointer pointer, int bytes) { return at(lane, pointer, bytes, bytes); }
  /// Returns the last run of bytes that it logged, if any.
  const GlobalAccess& finish();

 private:
  void log(int lane, Pointer pointer, const std::byte* address, int bytes);

  Warp& warp_;
  Use use_;
  Event done_;
  Overlap::Watch least_watch_;
  GlobalAccess run_{};  // Neighbouring lanes' bytes are logged together.
};

/// The position in a block's shared memory, whose start is aligned to 1024 bytes.
inline int shared_address(const Warp& warp, int lane, Pointer pointer, int bytes, int alignment) {
  const std::vector<SharedBuffer>& buffers = warp.cluster.code.shared_buffers;
  if (pointer.buffer() < buffers.size()) {
    const SharedBuffer buffer = buffers[pointer.buffer()];
    const int address = buffer.offset + static_cast<int>(pointer.offset() & 0xFFFFFF);
    if (fits(pointer, bytes, buffer.bytes) && (address & (alignment - 1)) == 0) return address;
  }
  fail_shared_access(warp, lane, pointer, bytes, alignment);
}

/// TMA loads and wgmma ops keep rows of 128 bytes with their 16-byte chunks permuted.
inline constexpr int kSwizzleRowBytes = 128;
inline constexpr int kSwizzleChunkBytes = 16;
inline constexpr int kSwizzlePeriod = 1024;

constexpr int swizzled(int address) { return address ^ ((address >> 3) & 0x70); }

/// What a warp's current op does to one block's shared memory. It is over at the event `done`.
class SharedAccess {
 public:
  SharedAccess(const Warp& warp, Block& block, History::Kind kind, Event done)
      : warp_(warp), block_(block) {
    const Access access = {done, warp.current->op, &warp};
    block.history.begin(kind, access, warp.clock);
    if (done != warp.now && done != kNever) block.stay_for(access);
  }

  std::byte* at(int lane, int address, int bytes) const {
    if (!block_.history.touch(address, bytes)) {
      fail_conflict(warp_, lane, address, block_.history.conflict());
    }
    return &block_.shared[address];
  }

  /// For an access that must be aligned to its size.
  std::byte* at(int lane, Pointer pointer, int bytes) const {
    return at(lane, shared_address(warp_, lane, pointer, bytes, bytes), bytes);
  }

 private:
  const Warp& warp_;
  Block& block_;
};

}  // namespace quark::sim
