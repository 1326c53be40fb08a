// Who last wrote each byte of a block's shared memory, and who has read it since.
//
// Memory with the same past shares one immutable chain of nodes: its reads, newest first, and then
// the write. An op therefore judges each distinct past once, and for every other cell only swaps
// one index for another. A cell is 16 bytes until a narrower access splits it.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ir/kernel.h"
#include "sim/clock.h"

namespace quark::sim {

struct Warp;

struct Access {
  Event done;  // Whoever knows of this event knows that the access is over.
  const ir::Op* op = nullptr;
  const Warp* warp = nullptr;
};

class History {
 public:
  enum class Kind : uint8_t {
    kRead,
    kAsyncRead,  // By a wgmma, which sees stores only after a proxy fence.
    kWrite,
  };

  enum class Hazard : uint8_t { kUnwritten, kAfterRead, kAfterWrite, kWrongProxy };

  struct Conflict {
    Hazard hazard;
    Access earlier;
  };

  explicit History(int bytes);

  /// Starts an op, which a warp that knows `clock` has issued.
  void begin(Kind kind, const Access& access, const Clock& clock);

  /// Adds a range to the op. If it returns false, `conflict` says why.
  bool touch(int address, int bytes) {
    if (bytes % kCellBytes != 0) return touch_bytes(address, bytes);
    for (int at = address; at < address + bytes; at += kCellBytes) {
      NodeId& cell = cells_[at / kCellBytes];
      if (!(cell == kSplit ? touch_bytes(at, kCellBytes) : advance(cell))) return false;
    }
    return true;
  }
  const Conflict& conflict() const { return conflict_; }

 private:
  using NodeId = uint32_t;
  static constexpr int kCellBytes = 16;
  static constexpr NodeId kUnwritten = 0;
  static constexpr NodeId kSplit = ~NodeId{0};

  struct Node {
    Access access;
    NodeId write = kUnwritten;      // The end of the chain.
    NodeId previous = kUnwritten;   // For a read, the node before it.
    uint32_t judged_by = 0;         // The last op that met this node,
    NodeId successor = kUnwritten;  // and what it made of it.
  };

  bool advance(NodeId& id) {
    if (nodes_[id].judged_by != serial_ && !judge(id)) return false;
    id = nodes_[id].successor;
    return true;
  }
  bool touch_bytes(int address, int bytes);
  [[gnu::noinline]] bool judge(NodeId id);
  std::optional<Conflict> find_conflict(NodeId id) const;
  NodeId successor_of(NodeId id);
  NodeId add_node(NodeId write, NodeId previous);

  std::vector<Node> nodes_;
  std::vector<NodeId> cells_;
  std::vector<NodeId> bytes_;  // Valid in split cells.

  // The op in progress.
  uint32_t serial_ = 0;
  Kind kind_ = Kind::kRead;
  Access access_;
  const Clock* clock_ = nullptr;
  NodeId written_ = kUnwritten;
  Conflict conflict_{};
};

}  // namespace quark::sim
