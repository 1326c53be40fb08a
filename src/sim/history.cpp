#include "sim/history.h"

#include <algorithm>

#include "quark/core/shape.h"
#include "sim/machine.h"

namespace quark::sim {
namespace {

bool reaches_wgmma(const Access& write, const Clock& reader) {
  const auto covers = [&](const Warp::ProxyFence& fence) {
    const bool is_after =
        write.op->code == ir::OpCode::kCopyAsync
            ? fence.copies >= write.done.time
            : fence.after.agent == write.done.agent && fence.after.time > write.done.time;
    return is_after && reader.knows(fence.after);
  };
  return write.op->code == ir::OpCode::kTmaLoad ||
         std::ranges::any_of(write.warp->proxy_fences, covers);
}

}  // namespace

History::History(int bytes) : nodes_(1), cells_(ceil_div(bytes, kCellBytes), kUnwritten) {}

void History::begin(Kind kind, const Access& access, const Clock& clock) {
  ++serial_;
  kind_ = kind;
  access_ = access;
  clock_ = &clock;
  written_ = kUnwritten;
}

/// The range lies within one cell, since accesses are aligned to their size.
bool History::touch_bytes(int address, int bytes) {
  const int start = address - address % kCellBytes;
  NodeId& cell = cells_[start / kCellBytes];
  if (cell != kSplit) {
    if (std::ssize(bytes_) < start + kCellBytes) bytes_.resize(start + kCellBytes);
    std::fill_n(&bytes_[start], kCellBytes, cell);
    cell = kSplit;
  }
  for (int at = address; at < address + bytes; ++at) {
    if (!advance(bytes_[at])) return false;
  }
  if (kind_ == Kind::kWrite && bytes == kCellBytes) cell = written_;
  return true;
}

bool History::judge(NodeId id) {
  if (const std::optional<Conflict> conflict = find_conflict(id)) {
    conflict_ = *conflict;
    return false;
  }
  const NodeId successor = successor_of(id);
  nodes_[id].judged_by = serial_;
  nodes_[id].successor = successor;
  return true;
}

std::optional<History::Conflict> History::find_conflict(NodeId id) const {
  const NodeId write = nodes_[id].write;
  const Access& writer = nodes_[write].access;
  if (write == kUnwritten && kind_ != Kind::kWrite) return Conflict{Hazard::kUnwritten, {}};
  if (!clock_->knows(writer.done)) return Conflict{Hazard::kAfterWrite, writer};
  if (kind_ == Kind::kAsyncRead && !reaches_wgmma(writer, *clock_)) {
    return Conflict{Hazard::kWrongProxy, writer};
  }
  if (kind_ != Kind::kWrite) return std::nullopt;
  for (NodeId read = id; read != write; read = nodes_[read].previous) {
    const Access& reader = nodes_[read].access;
    if (!clock_->knows(reader.done)) return Conflict{Hazard::kAfterRead, reader};
  }
  return std::nullopt;
}

History::NodeId History::successor_of(NodeId id) {
  if (kind_ == Kind::kWrite) {
    if (written_ == kUnwritten) written_ = add_node(static_cast<NodeId>(nodes_.size()), kUnwritten);
    return written_;
  }
  // Of one agent's successive reads, only the latest matters.
  const Node& node = nodes_[id];
  const bool same_reader = id != node.write && node.access.done.agent == access_.done.agent;
  if (same_reader && node.access.done.time >= access_.done.time) return id;
  return add_node(node.write, same_reader ? node.previous : id);
}

History::NodeId History::add_node(NodeId write, NodeId previous) {
  const auto id = static_cast<NodeId>(nodes_.size());
  nodes_.push_back({access_, write, previous, serial_, id});
  return id;
}

}  // namespace quark::sim
