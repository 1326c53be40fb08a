#include "lang/kernel.h"

#include <algorithm>
#include <utility>

#include "core/check.h"
#include "ir/passes.h"
#include "lang/sync.h"
#include "quark/lang/control.h"

namespace quark::lang {
namespace {

/// Makes a builder this thread's current one for a while.
class BuilderScope {
 public:
  explicit BuilderScope(ir::Builder& builder) : outer_(std::exchange(current(), &builder)) {}
  BuilderScope(const BuilderScope&) = delete;
  BuilderScope& operator=(const BuilderScope&) = delete;
  ~BuilderScope() { current() = outer_; }

  static ir::Builder*& current() {
    thread_local ir::Builder* builder = nullptr;
    return builder;
  }

 private:
  ir::Builder* outer_;
};

}  // namespace

ir::Kernel build_kernel(std::string name, const ir::Target& target,
                        const std::function<void()>& body) {
  ir::Builder builder(std::move(name), target);
  {
    const BuilderScope scope(builder);
    body();
  }
  ir::Kernel kernel = std::move(builder).finish();
  ir::optimize(kernel);
  return kernel;
}

ir::Builder& builder() {
  ir::Builder* const current = BuilderScope::current();
  if (current == nullptr) fail<KernelError>("kernel code ran outside build_kernel");
  return *current;
}

const ir::Target& target() { return builder().kernel().target; }
const ir::Geometry& geometry() { return builder().kernel().geometry; }
void set_geometry(const ir::Geometry& geometry) { builder().kernel().geometry = geometry; }

void set_geometry(const Extent& blocks_across, ir::Geometry geometry) {
  constexpr int64_t kMostBlocks = 1 << 30;
  require(blocks_across.least() <= kMostBlocks, "kernel '{}' cannot launch {} blocks",
          builder().kernel().name, blocks_across.least());
  geometry.blocks[0] = static_cast<int>(std::min(blocks_across.most(), kMostBlocks));
  set_geometry(geometry);
  if (!blocks_across.is_static()) builder().kernel().dynamic_blocks = blocks_across;
}

void set_grid(const std::array<int, 3>& blocks, int threads) {
  set_geometry({.blocks = blocks, .threads = threads});
}

I32 thread_index() { return I32(emit(ir::OpCode::kThreadIndex, {}, {I32::kType})[0]); }

I32 block_index(int axis) {
  return I32(emit(ir::OpCode::kBlockIndex, {}, {I32::kType}, {axis})[0]);
}

I32 lane_index() { return thread_index() % ir::kWarpSize; }

// The shuffle shows `ptxas` that all lanes agree, so it keeps what follows in uniform registers.
I32 warp_index() { return shuffle_from(thread_index() / ir::kWarpSize, 0); }

I32 cluster_rank() {
  if (geometry().cluster == 1) return 0;
  return I32(emit(ir::OpCode::kClusterRank, {}, {I32::kType})[0]);
}

void for_each_item(int64_t count, const std::function<void(I32)>& body) {
  for_each_item(Extent(count), body);
}

void for_each_item(const Extent& count, const std::function<void(I32)>& body) {
  constexpr int kThreads = 128;
  set_geometry(count.most() > 0 ? divide_up(count, kThreads) : 1, {.threads = kThreads});
  let_next_kernel_start();
  wait_for_previous_kernel();
  const I32 item = block_index() * kThreads + thread_index();
  if_then(item < count, [&] { body(item); });
}

}  // namespace quark::lang
