// Hardware ops one at a time. The language offers them only inside tiles and pipelines.
#pragma once

#include <utility>
#include <vector>

#include "lang/argument.h"
#include "lang/kernel.h"
#include "lang/sync.h"
#include "quark/lang/control.h"

namespace quark::test {

using namespace lang;
using ir::OpCode;

/// An op with neither operands nor results.
inline void issue(OpCode code, ir::Attributes attributes = {},
                  Location where = Location::current()) {
  emit(code, {}, {}, attributes, where);
}

inline void sync_cluster(bool relaxed = false) {
  issue(OpCode::kClusterArrive, {relaxed ? 1 : 0});
  issue(OpCode::kClusterWait);
}

inline void copy_async(const Pointer& to, const Pointer& from, Bool guard = true) {
  emit(OpCode::kCopyAsync, {to.address, from.address, guard.ir()}, {});
}

/// A multicast if there are `receivers`.
inline void copy_box(const Pointer& to, const Mbarrier& barrier, const MappedTensor& from,
                     const std::vector<I32>& corner, int receivers = 0) {
  ir::Values operands = {to.address, barrier.address(), from.map, I32(receivers).ir()};
  for (const I32 coordinate : corner) operands.push_back(coordinate.ir());
  emit(OpCode::kTmaLoad, std::move(operands), {}, {receivers != 0 ? 1 : 0, 0});
}

inline ir::Values load_remote(const Pointer& from, I32 rank, ir::Type type, int count) {
  return emit(OpCode::kLoadRemote, {from.address, rank.ir()}, std::vector(count, type));
}

inline void store_remote(const Pointer& to, const Mbarrier& barrier, I32 rank,
                         const ir::Values& values) {
  ir::Values operands = {to.address, barrier.address(), rank.ir()};
  operands.insert(operands.end(), values.begin(), values.end());
  emit(OpCode::kStoreRemote, std::move(operands), {});
}

/// `a` is one pointer or four registers. `sums` may be empty.
inline ir::Values wgmma(const ir::Values& a, const Pointer& b, int columns, const ir::Values& sums,
                        bool transposed = false, int extension = 0) {
  const bool in_shared = a.size() == 1;
  ir::Values operands = a;
  operands.insert(in_shared ? operands.end() : operands.begin(), b.address);
  operands.insert(operands.end(), sums.begin(), sums.end());
  return emit(in_shared ? OpCode::kWgmmaShared : OpCode::kWgmmaRegisters, std::move(operands),
              std::vector(columns / 2, ir::Type::kF32),
              {static_cast<int64_t>(element_type(b.dtype)), transposed ? 1 : 0, extension});
}

}  // namespace quark::test
