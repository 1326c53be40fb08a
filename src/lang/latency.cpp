#include "lang/latency.h"

#include <algorithm>
#include <unordered_set>

#include "core/check.h"
#include "lang/kernel.h"

namespace quark::lang {

void hide_latency(const Body& loading, const Body& meanwhile) {
  ir::Region region = builder().region({}, [&](const ir::Values&) {
    loading();
    return ir::Values{};
  });

  std::unordered_set<int> awaited;
  const auto is_awaited = [&](ir::Value value) { return awaited.contains(value.id); };
  std::vector<ir::Op> rest;
  for (ir::Op& op : region.ops) {
    require<KernelError>(info(op.code).effect == ir::Effect::kNone,
                         "{}: hide_latency cannot move it", describe(builder().kernel(), op));
    const bool waits = std::ranges::any_of(op.operands, is_awaited);
    if (waits || op.code == ir::OpCode::kLoadInvariant) {
      for (const ir::Value result : op.results) awaited.insert(result.id);
    }
    if (waits) {
      rest.push_back(std::move(op));
    } else {
      builder().append(std::move(op));
    }
  }

  meanwhile();
  for (ir::Op& op : rest) builder().append(std::move(op));
}

}  // namespace quark::lang
