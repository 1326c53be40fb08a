#include <algorithm>

#include "ir/passes.h"

namespace quark::ir {

void place_shared_memory(Kernel& kernel) {
  std::vector<Op*> buffers;
  walk(kernel.body, [&](Op& op) {
    if (op.code == OpCode::kSharedBuffer) buffers.push_back(&op);
  });
  // The strictest alignment goes first, which leaves the least padding.
  std::ranges::stable_sort(buffers, std::greater(), [](const Op* op) { return op->attributes[1]; });
  int64_t end = 0;
  for (Op* buffer : buffers) {
    auto& [bytes, alignment, offset] = buffer->attributes;
    offset = round_up(end, alignment);
    end = offset + bytes;
  }
  kernel.shared_bytes = static_cast<int>(end);
}

}  // namespace quark::ir
