#include <cstring>
#include <map>
#include <mutex>
#include <utility>
#include <variant>
#include <vector>

#include "core/check.h"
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

  HostTask prepare(Command command) override {
    require(std::holds_alternative<Launch>(command), "the sim device runs only kernels");
    const KernelPointer& kernel = std::get<Launch>(command).kernel;
    std::vector<Tensor>& arguments = std::get<Launch>(command).arguments;
    require(arguments.size() == kernel->parameters.size(),
            "kernel '{}' takes {} arguments, but got {}", kernel->name, kernel->parameters.size(),
            arguments.size());
    std::vector<sim::Memory> memory;
    for (const Tensor& argument : arguments) {
      require(argument && &argument.device() == this,
              "argument '{}' of kernel '{}' is not on the device that runs it",
              kernel->parameters[memory.size()].name, kernel->name);
      memory.emplace_back(argument.address(), argument.span_bytes());
    }
    return [program = program_for(kernel), memory, alive = std::move(arguments)] {
      program->run(memory);
    };
  }

 private:
  using KernelPointer = std::shared_ptr<const ir::Kernel>;

  std::shared_ptr<const sim::Program> program_for(const KernelPointer& kernel) {
    const std::lock_guard lock(mutex_);
    std::shared_ptr<const sim::Program>& program = programs_[kernel];
    if (!program) program = std::make_shared<sim::Program>(kernel);
    return program;
  }

  std::mutex mutex_;
  std::map<KernelPointer, std::shared_ptr<const sim::Program>> programs_;
};

}  // namespace

std::shared_ptr<Device> open_sim_device(const ir::Target& target) {
  return std::make_shared<SimDevice>(target);
}

}  // namespace quark::host
