#include <utility>

#include "codegen/ptx/lowering.h"

namespace quark::ptx {
namespace {

using ir::OpCode;
using ir::Type;
using Span = std::span<const ir::Value>;

std::string_view space_of(ir::Value pointer) {
  return pointer.type == Type::kSharedPtr ? "shared" : "global";
}

/// "v4.f32"
std::string access_suffix(Span values) {
  const Type type = values[0].type;
  const std::string_view element = size_of(type) == 1 ? "u8" : register_suffix(type);
  return values.size() == 1 ? std::string(element) : fmt::format("v{}.{}", values.size(), element);
}

std::string loaded(Writer& out, Span values) {
  return values.size() == 1 ? out.destination(values[0]) : out.destinations(values);
}

std::string stored(Writer& out, Span values) {
  return values.size() == 1 ? out.source_register(values[0]) : out.sources(values);
}

void lower_offset(Writer& out, const ir::Op& op) {
  const std::string result = out.destination(op.results[0]);
  const std::string base = out.source(op.operands[0]);
  const std::string index = out.source_register(op.operands[1]);
  const int64_t scale = op.attributes[0];
  if (op.results[0].type == Type::kSharedPtr) {
    out.line("mad.lo.s32 {}, {}, {}, {}", result, index, scale, base);
    out.note_chunk(op);
  } else if (std::in_range<int32_t>(scale)) {
    out.line("mul.wide.s32 {}, {}, {}", result, index, scale);
    out.line("add.s64 {0}, {0}, {1}", result, base);
  } else {
    out.line("cvt.s64.s32 {}, {}", result, index);
    out.line("mad.lo.s64 {0}, {0}, {1}, {2}", result, scale, base);
  }
}

// An invariant load is not `ld.global.nc`, which `ptxas` may move above the wait for the kernel
// that writes the data.
void lower_load(Writer& out, const ir::Op& op) {
  const std::string guard = out.guard(op.operands[1]);
  if (!guard.empty()) {
    for (const ir::Value& result : op.results) {
      out.line("mov.b{} {}, 0", size_of(result.type) == 4 ? 32 : 16, out.destination(result));
    }
  }
  out.line("{}ld.{}.{} {}, {}", guard, space_of(op.operands[0]), access_suffix(op.results),
           loaded(out, op.results), out.address(op.operands[0]));
}

/// The last operand of an access with a cache hint, or nothing.
std::string cache_policy(Writer& out, bool is_wanted, std::string_view priority) {
  if (!is_wanted) return "";
  const std::string name = out.temporary(Type::kGlobalPtr);
  out.line("createpolicy.fractional.L2::{}.b64 {}", priority, name);
  return ", " + name;
}

void lower_async_copy(Writer& out, const ir::Op& op) {
  const bool is_narrow = op.attributes[1] != 0;
  const int size = is_narrow ? 4 : 16;
  std::string source_bytes;
  if (out.constant(op.operands[2]) != 1U) {
    const std::string bytes = out.temporary(Type::kU32);
    out.line("selp.b32 {}, {}, 0, {}", bytes, size, out.source_register(op.operands[2]));
    source_bytes = ", " + bytes;
  }
  const std::string policy = cache_policy(out, op.attributes[0] != 0, "evict_last");
  out.line("cp.async.{}.shared.global{} {}, {}, {}{}{}", is_narrow ? "ca" : "cg",
           policy.empty() ? "" : ".L2::cache_hint", out.address(op.operands[0]),
           out.address(op.operands[1]), size, source_bytes, policy);
}

void lower_tma_load(Writer& out, const ir::Op& op) {
  const Span coordinates = Span(op.operands).subspan(4);
  const bool multicast = op.attributes[0] != 0;
  std::string receivers;
  if (multicast) {
    const std::string mask = out.temporary(Type::kF16);
    out.line("cvt.u16.u32 {}, {}", mask, out.source_register(op.operands[3]));
    receivers = ", " + mask;
  }
  const std::string policy = cache_policy(out, op.attributes[1] != 0, "evict_first");
  // On sm_120 the form for any block of a cluster is a call into the driver. The other is
  // PTX 8.6's.
  const bool is_own = !multicast && out.target().architecture->ptx_version >= 86;
  out.line(
      "cp.async.bulk.tensor.{}d.shared::{}.global.mbarrier::complete_tx::bytes{}{} "
      "{}, [{}, {}], {}{}{}",
      coordinates.size(), is_own ? "cta" : "cluster", multicast ? ".multicast::cluster" : "",
      policy.empty() ? "" : ".L2::cache_hint", out.address(op.operands[0]),
      out.source(op.operands[2]), out.sources(coordinates), out.address(op.operands[1]), receivers,
      policy);
}

}  // namespace

std::string remote_address(Writer& out, ir::Value pointer, ir::Value rank) {
  const auto [base, bytes] = out.displaced(pointer);
  const std::string mapped = out.temporary(Type::kSharedPtr);
  out.line("mapa.shared::cluster.u32 {}, {}, {}", mapped, out.source(base), out.source(rank));
  return fmt::format("[{}+{}]", mapped, bytes);
}

bool lower_memory(Writer& out, const ir::Op& op) {
  const Span operands = op.operands;
  switch (op.code) {
    case OpCode::kSharedBuffer:
      out.line("mov.u32 {}, {}+{}", out.destination(op.results[0]), kSharedSymbol,
               op.attributes[2]);
      out.note_chunk(op);
      break;
    case OpCode::kOffset: lower_offset(out, op); break;
    case OpCode::kLoad:
    case OpCode::kLoadInvariant: lower_load(out, op); break;
    case OpCode::kStore:
      out.line("{}st.{}.{} {}, {}", out.guard(operands[1]), space_of(operands[0]),
               access_suffix(operands.subspan(2)), out.address(operands[0]),
               stored(out, operands.subspan(2)));
      break;
    case OpCode::kCopyAsync: lower_async_copy(out, op); break;
    case OpCode::kCopyCommit: out.line("cp.async.commit_group"); break;
    case OpCode::kCopyWait: out.line("cp.async.wait_group {}", op.attributes[0]); break;
    case OpCode::kTmaLoad: lower_tma_load(out, op); break;
    case OpCode::kPrefetch:
      out.line("cp.async.bulk.prefetch.L2.global {}, {}", out.address(operands[0]),
               op.attributes[0]);
      break;
    case OpCode::kProxyFence: out.line("fence.proxy.async.shared::cta"); break;
    case OpCode::kPrefetchTensorMap:
      out.line("prefetch.tensormap [{}]", out.source(operands[0]));
      break;
    case OpCode::kLoadRemote:
      out.line("ld.shared::cluster.{} {}, {}", access_suffix(op.results), loaded(out, op.results),
               remote_address(out, operands[0], operands[1]));
      break;
    case OpCode::kStoreRemote:
      out.line("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.{} {}, {}, {}",
               access_suffix(operands.subspan(3)), remote_address(out, operands[0], operands[2]),
               stored(out, operands.subspan(3)), remote_address(out, operands[1], operands[2]));
      break;
    default: return false;
  }
  return true;
}

}  // namespace quark::ptx
