#include "runtime/cuda/cuda_graph.h"

#include "runtime/cuda/bound_launch.h"
#include "runtime/gpu.h"

namespace quark::cuda {

// Built node by node: a stream capture would break if another thread freed memory meanwhile.
CudaGraph::CudaGraph(const Context& context, Functions& functions, const Recording& recording,
                     const Progress& progress)
    : commands_(recording.commands()) {
  functions.unload_unused();
  gpu::compile_all(commands_, progress,
                   [&](const gpu::KernelPointer& kernel) { functions.get(kernel); });

  const Context::Scope scope(context);
  GraphHandle handle = nullptr;
  driver().create_graph(&handle, 0);
  const auto graph = context.own(handle, driver().destroy_graph);
  NodeHandle previous = nullptr;
  for (const Command& command : commands_) {
    const BoundLaunch launch(functions, command);
    const bool starts_early = previous != nullptr && uses_pdl(gpu::launch_of(command));
    const size_t plain_edges = previous != nullptr && !starts_early ? 1 : 0;
    NodeHandle node = nullptr;
    driver().add_kernel_node(&node, handle, &previous, plain_edges, &launch.node());
    if (starts_early) driver().add_edges(handle, &previous, &node, &kProgrammaticEdge, 1);
    previous = node;
  }
  ExecutableHandle executable = nullptr;
  driver().instantiate_graph(&executable, handle, 0);
  executable_ = context.own(executable, driver().destroy_executable);
}

}  // namespace quark::cuda
