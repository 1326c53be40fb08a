#include "sim/simulator.h"

#include <utility>

#include "core/check.h"
#include "core/parallel.h"
#include "sim/code.h"
#include "sim/scheduler.h"

namespace quark::sim {

Program::Program(std::shared_ptr<const ir::Kernel> kernel)
    : code_(std::make_unique<const Code>(flatten(std::move(kernel)))) {}

Program::~Program() = default;

void Program::run(std::span<const Memory> arguments, ir::Numbers numbers) const {
  Overlap alone;
  run(arguments, numbers, alone);
}

void Program::run(std::span<const Memory> arguments, ir::Numbers numbers, Overlap& overlap) const {
  const ir::Kernel& kernel = *code_->kernel;
  require(arguments.size() == kernel.parameters.size(), "kernel '{}' takes {} arguments, got {}",
          kernel.name, kernel.parameters.size(), arguments.size());

  const std::array<int, 3> blocks = blocks_of(kernel, numbers);
  const int cluster_size = kernel.geometry.cluster;
  const int64_t clusters = int64_t{blocks[0]} * blocks[1] * blocks[2] / cluster_size;
  Overlap::Launch& launch = overlap.begin(*code_, arguments, clusters);
  const auto run_cluster = [&](int64_t index) {
    const int64_t first = index * cluster_size;
    const int64_t row = first / blocks[0];
    Cluster cluster(overlap, launch, index, numbers,
                    {static_cast<int>(first % blocks[0]), static_cast<int>(row % blocks[1]),
                     static_cast<int>(row / blocks[1])});
    run_to_completion(cluster);
    cluster.log.by_line.clear();
  };
  // With counters, as on a GPU that has room for only one cluster.
  if (code_->signals || code_->awaits) {
    for (int64_t index = 0; index < clusters; ++index) run_cluster(index);
  } else {
    parallel_for(clusters, run_cluster);
  }
  overlap.end();
}

}  // namespace quark::sim
