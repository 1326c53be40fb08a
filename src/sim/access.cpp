#include "sim/access.h"

#include <string>

namespace quark::sim {
namespace {

[[noreturn]] void fail_bounds(const Warp& warp, int lane, Pointer pointer, int bytes,
                              const std::string& buffer, int64_t size) {
  warp.fail(lane, "out of bounds: {} bytes at offset {} of {}, which has {} bytes", bytes,
            pointer.offset(), buffer, size);
}

[[noreturn]] void fail_alignment(const Warp& warp, int lane, Pointer pointer, int alignment,
                                 const std::string& buffer) {
  warp.fail(lane, "misaligned: offset {} of {} is not aligned to {} bytes", pointer.offset(),
            buffer, alignment);
}

[[noreturn]] void fail_wild(const Warp& warp, int lane) {
  warp.fail(lane, "out of bounds: the pointer is terabytes from its buffer");
}

}  // namespace

void fail_global_access(const Warp& warp, int lane, Pointer pointer, int bytes, int alignment) {
  const Cluster& cluster = warp.cluster;
  if (pointer.buffer() >= cluster.arguments.size()) fail_wild(warp, lane);
  const int64_t size = std::ssize(cluster.arguments[pointer.buffer()]);
  const std::string name =
      fmt::format("parameter '{}'", cluster.kernel.parameters[pointer.buffer()].name);
  if (!fits(pointer, bytes, size)) fail_bounds(warp, lane, pointer, bytes, name, size);
  fail_alignment(warp, lane, pointer, alignment, name);
}

void GlobalAccesses::log(int lane, Pointer pointer, const std::byte* address, int bytes) {
  const auto parameter = static_cast<uint16_t>(pointer.buffer());
  ClusterLog& own = warp_.cluster.log;
  if (run_.op != nullptr) {
    if (run_.parameter == parameter && run_.begin <= address && address <= run_.end) {
      run_.end = std::max(run_.end, address + bytes);
      return;
    }
    finish();
  } else if (warp_.vantage == nullptr || warp_.vantage->clock != warp_.clock) {
    warp_.vantage = &own.vantages.emplace_back(
        Vantage{&own, warp_.block.index, warp_.index, warp_.clock, own.acquisitions.size()});
  }
  run_ = {address, address + bytes, warp_.current->op,          warp_.vantage,
          done_,   parameter,       static_cast<uint8_t>(lane), use_};
}

const GlobalAccess& GlobalAccesses::finish() {
  if (run_.op == nullptr) return run_;
  if (const GlobalAccess* earlier = warp_.cluster.log.add(run_))
    fail_race(warp_.cluster.kernel, warp_.cluster.arguments, run_, *earlier);
  return run_;
}

void fail_shared_access(const Warp& warp, int lane, Pointer pointer, int bytes, int alignment) {
  const std::vector<SharedBuffer>& buffers = warp.cluster.code.shared_buffers;
  if (pointer.buffer() >= buffers.size()) fail_wild(warp, lane);
  const SharedBuffer buffer = buffers[pointer.buffer()];
  const std::string name = fmt::format("the shared buffer at address {}", buffer.offset);
  if (!fits(pointer, bytes, buffer.bytes)) {
    fail_bounds(warp, lane, pointer, bytes, name, buffer.bytes);
  }
  fail_alignment(warp, lane, pointer, alignment, name);
}

void fail_conflict(const Warp& warp, int lane, int address, const History::Conflict& conflict) {
  using Hazard = History::Hazard;
  const auto& [hazard, earlier] = conflict;
  if (hazard == Hazard::kUnwritten) {
    warp.fail(lane, "read of unwritten shared memory at address {}", address);
  }
  if (hazard == Hazard::kWrongProxy) {
    warp.fail(lane,
              "shared address {} was written by {}, but without a proxy fence a wgmma sees only "
              "what TMA loads wrote",
              address, mention(earlier));
  }
  if (earlier.done == kNever) {
    warp.fail(lane, "shared address {} holds an mbarrier, from {}", address, mention(earlier));
  }
  const bool asynchronous = earlier.done.agent != earlier.warp->now.agent;
  warp.fail(lane, "race on shared address {} with the {} by {}, which {}", address,
            hazard == Hazard::kAfterRead ? "read" : "write", mention(earlier),
            asynchronous ? "may still be in flight" : "no barrier orders before this");
}

}  // namespace quark::sim
