#include "codegen/ptx/lowering.h"

namespace quark::ptx {
namespace {

using ir::OpCode;

void lower_mbarrier_wait(Writer& out, const ir::Op& op) {
  const std::string again = out.new_label();
  const std::string done = out.temporary(ir::Type::kBool);
  out.place_label(again);
  out.line("mbarrier.try_wait.parity{}.shared::cta.b64 {}, {}, {}",
           op.attributes[0] != 0 ? ".acquire.cluster" : "", done, out.address(op.operands[0]),
           out.source(op.operands[1]));
  out.line("@!{} bra {}", done, again);
}

void lower_await(Writer& out, const ir::Op& op) {
  const std::string again = out.new_label();
  const std::string value = out.temporary(ir::Type::kI32);
  const std::string is_short = out.temporary(ir::Type::kBool);
  out.place_label(again);
  out.line("ld.acquire.gpu.global.s32 {}, {}", value, out.address(op.operands[0]));
  out.line("setp.lt.s32 {}, {}, {}", is_short, value, out.source(op.operands[1]));
  out.line("@{} bra {}", is_short, again);
  // TMA loads may follow.
  if (out.target().has(ir::Capability::kClusters)) out.line("fence.proxy.async.global");
}

}  // namespace

bool lower_synchronization(Writer& out, const ir::Op& op) {
  const auto& operands = op.operands;
  const auto& attributes = op.attributes;
  switch (op.code) {
    case OpCode::kShuffleXor:
    case OpCode::kShuffleLane:
      out.line("shfl.sync.{}.b32 {}, {}, {}, 31, -1",
               op.code == OpCode::kShuffleXor ? "bfly" : "idx", out.destination(op.results[0]),
               out.source_register(operands[0]), attributes[0]);
      break;
    case OpCode::kShuffleQuad:
      out.line("shfl.sync.idx.b32 {}, {}, {}, 0x1C1F, -1", out.destination(op.results[0]),
               out.source_register(operands[0]), out.source(operands[1]));
      break;
    case OpCode::kBarrier: out.line("bar.sync {}, {}", attributes[0], attributes[1]); break;
    case OpCode::kBarrierArrive: out.line("bar.arrive {}, {}", attributes[0], attributes[1]); break;
    case OpCode::kMbarrierInit:
      out.line("mbarrier.init.shared::cta.b64 {}, {}", out.address(operands[0]), attributes[0]);
      break;
    case OpCode::kMbarrierInitFence: out.line("fence.mbarrier_init.release.cluster"); break;
    case OpCode::kMbarrierArrive:
      out.line("{}mbarrier.arrive.shared::cta.b64 _, {}", out.guard(operands[1]),
               out.address(operands[0]));
      break;
    case OpCode::kMbarrierArriveRemote:
      out.line("{}mbarrier.arrive.shared::cluster.b64 _, {}", out.guard(operands[1]),
               remote_address(out, operands[0], operands[2]));
      break;
    case OpCode::kMbarrierExpect:
      out.line("mbarrier.arrive.expect_tx.shared::cta.b64 _, {}, {}", out.address(operands[0]),
               attributes[0]);
      break;
    case OpCode::kMbarrierWait: lower_mbarrier_wait(out, op); break;
    case OpCode::kClusterArrive:
      out.line("barrier.cluster.arrive{}", attributes[0] != 0 ? ".relaxed" : "");
      break;
    case OpCode::kClusterWait: out.line("barrier.cluster.wait"); break;
    case OpCode::kGridWait: out.line("griddepcontrol.wait"); break;
    case OpCode::kLaunchDependents: out.line("griddepcontrol.launch_dependents"); break;
    case OpCode::kSignal:
      out.line("{}red.release.gpu.global.add.s32 {}, 1", out.guard(operands[1]),
               out.address(operands[0]));
      break;
    case OpCode::kAwait: lower_await(out, op); break;
    default: return false;
  }
  return true;
}

}  // namespace quark::ptx
