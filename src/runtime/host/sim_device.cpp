#include <cstring>
#include <utility>
#include <variant>
#include <vector>

#include "core/check.h"
#include "runtime/by_kernel.h"
#include "runtime/host/host_device.h"
#include "sim/simulator.h"

namespace quark::host {
namespace {

class SimDevice final : public HostDevice {
 public:
  explicit SimDevice(const ir::Target& target)
      : HostDevice({.id = "sim", .name = "GPU simulator", .target = target}) {}

  std::shared_ptr<std::byte> allocate(size_t bytes) override {
    std::shared_ptr<std::byte> memory = HostDevice::allocate(bytes);
    std::memset(memory.get(), 0xFF, bytes);
    return memory;
  }

  HostTask prepare(Command command) override { return prepare_all({std::move(command)}); }

  HostTask prepare_all(const std::vector<Command>& commands) override {
    std::vector<BoundLaunch> all;
    all.reserve(commands.size());
    for (const Command& command : commands) all.push_back(bind(command));
    return [all = std::move(all)] {
      sim::Overlap overlap;
      for (const auto& [launch, program, memory] : all) {
        if (!launch.allows_pdl) overlap = {};
        program->run(memory, launch.numbers, overlap);
      }
    };
  }

 private:
  using KernelPointer = std::shared_ptr<const ir::Kernel>;

  struct BoundLaunch {
    Launch launch;
    std::shared_ptr<const sim::Program> program;
    std::vector<sim::Memory> memory;
  };

  BoundLaunch bind(const Command& command) {
    require(std::holds_alternative<Launch>(command), "the sim device runs only kernels");
    const KernelPointer& kernel = std::get<Launch>(command).kernel;
    const std::vector<Tensor>& arguments = std::get<Launch>(command).arguments;
    require(arguments.size() == kernel->parameters.size(),
            "kernel '{}' takes {} arguments, but got {}", kernel->name, kernel->parameters.size(),
            arguments.size());
    std::vector<sim::Memory> memory;
    for (const Tensor& argument : arguments) {
      require(kernel->parameters[memory.size()].number || (argument && &argument.device() == this),
              "argument '{}' of kernel '{}' is not on the device that runs it",
              kernel->parameters[memory.size()].name, kernel->name);
      memory.emplace_back(argument.address(), argument ? argument.span_bytes() : 0);
    }
    programs_.take_unused();
    // The launch holds the kernel. A program that did would keep it for ever.
    const auto prepare = [&] {
      return std::make_shared<sim::Program>(KernelPointer(KernelPointer(), kernel.get()));
    };
    return {std::get<Launch>(command), programs_.get(kernel, prepare), memory};
  }

  ByKernel<std::shared_ptr<const sim::Program>> programs_;
};

}  // namespace

std::shared_ptr<Device> open_sim_device(const ir::Target& target) {
  return std::make_shared<SimDevice>(target);
}

}  // namespace quark::host
