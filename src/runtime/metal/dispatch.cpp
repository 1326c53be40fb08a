#include "runtime/metal/dispatch.h"

#include <algorithm>

#include "core/check.h"
#include "ir/kernel.h"

namespace quark::metal {
namespace {

constexpr size_t kMostInlineBytes = 4096;
constexpr int kThreadgroupMemoryUnit = 16;

Size size_from(const std::array<int, 3>& extents) {
  return {static_cast<UInteger>(extents[0]), static_cast<UInteger>(extents[1]),
          static_cast<UInteger>(extents[2])};
}

}  // namespace

Dispatch::Dispatch(Pipelines& pipelines, const Buffers& buffers, const Launch& launch)
    : pipeline_(pipelines.get(launch.kernel)),
      addresses_(launch.arguments.size()),
      shared_bytes_(round_up(std::max(launch.kernel->shared_bytes, 1), kThreadgroupMemoryUnit)),
      blocks_(size_from(blocks_of(*launch.kernel, launch.numbers))),
      threads_(size_from({launch.kernel->geometry.threads, 1, 1})),
      flops_(launch.summary.work.flops) {
  const ir::Kernel& kernel = *launch.kernel;
  require(std::span(addresses_).size_bytes() <= kMostInlineBytes,
          "kernel '{}' has more tensors than Metal can pass", kernel.name);
  for (size_t i = 0; i < addresses_.size(); ++i) {
    const Tensor& tensor = launch.arguments[i];
    if (kernel.parameters[i].number) {
      addresses_[i] = static_cast<uint32_t>(value_of(kernel.parameters[i], launch.numbers));
      continue;
    }
    if (tensor && tensor.element_count() == 0) continue;
    std::optional<Buffers::Place> place = buffers.find(tensor.address(), tensor.span_bytes());
    if (!place) {
      fail("argument '{}' of kernel '{}' is not in the memory of the GPU that runs it",
           kernel.parameters[i].name, kernel.name);
    }
    addresses_[i] = place->gpu_address;
    if (std::ranges::count(buffers_, place->buffer.get(), &Object::get) == 0)
      buffers_.push_back(std::move(place->buffer));
  }
}

void Dispatch::encode(Id encoder) const {
  api().set_pipeline(encoder, pipeline_.get());
  if (!addresses_.empty())
    api().set_bytes(encoder, addresses_.data(), std::span(addresses_).size_bytes(), 0);
  // Metal cannot tell from addresses what to keep resident, or which work to wait for.
  for (const Object& buffer : buffers_) api().use_resource(encoder, buffer.get(), kReadAndWrite);
  api().set_threadgroup_memory(encoder, shared_bytes_, 0);
  api().dispatch(encoder, blocks_, threads_);
}

}  // namespace quark::metal
