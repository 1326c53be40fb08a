#include "ops/launch.h"

#include <unordered_map>

#include "core/check.h"
#include "core/fork.h"
#include "lang/kernel.h"
#include "runtime/device.h"

namespace quark::ops {
namespace {

const Tensor& find(NamedTensors tensors, std::string_view name) {
  const auto found = std::ranges::find(tensors, name, &NamedTensor::name);
  require<KernelError>(found != tensors.end(), "the launch has no tensor named '{}'", name);
  return found->tensor;
}

lang::Argument layout_of(NamedTensors tensors, std::string_view name) {
  const Tensor& tensor = find(tensors, name);
  if (!tensor) return {};
  return {std::string(name), tensor.dtype(), tensor.shape(), tensor.strides()};
}

std::string key_of(std::string_view name, int64_t variant, const ir::Target& target,
                   NamedTensors tensors) {
  std::string key = fmt::format("{} {} {} {} {}", name, variant, target.name(),
                                target.multiprocessors, target.max_shared_bytes);
  for (const NamedTensor& named : tensors) {
    key += fmt::format(" {} {}{}", named.name, to_string(named.tensor),
                       to_string(named.tensor.strides()));
  }
  return key;
}

std::shared_ptr<const ir::Kernel> remembered(const std::string& key,
                                             const std::function<ir::Kernel()>& build) {
  struct Built {
    std::mutex mutex;
    std::unordered_map<std::string, std::shared_ptr<const ir::Kernel>> kernels;
  };
  auto& [mutex, kernels] = per_process<Built>();
  std::unique_lock lock(mutex);
  if (const auto found = kernels.find(key); found != kernels.end()) return found->second;
  lock.unlock();
  auto kernel = std::make_shared<const ir::Kernel>(build());
  lock.lock();
  return kernels.try_emplace(key, std::move(kernel)).first->second;
}

}  // namespace

double bytes_of(const Tensor& tensor) {
  return tensor ? static_cast<double>(tensor.element_count() * size_of(tensor.dtype())) : 0;
}

const ir::Target& target_of(const Queue& queue) {
  const std::optional<ir::Target>& target = queue.device().info().target;
  if (!target) fail("the device '{}' runs no kernels", queue.device().info().id);
  return *target;
}

void launch_variant(Queue& queue, std::string_view name, int64_t variant, NamedTensors tensors,
                    const Summary& summary, const std::function<void(const Arguments&)>& body) {
  const ir::Target& target = target_of(queue);
  Launch command{remembered(key_of(name, variant, target, tensors), [&] {
    const Arguments arguments([&](std::string_view wanted) { return layout_of(tensors, wanted); });
    return lang::build_kernel(std::string(name), target, [&] { body(arguments); });
  })};
  for (const ir::Parameter& parameter : command.kernel->parameters) {
    command.arguments.push_back(find(tensors, parameter.name));
  }
  command.summary = summary;
  if (summary.label.empty()) command.summary.label = name;
  if (summary.work.bytes == 0) {
    for (const NamedTensor& named : tensors) command.summary.work.bytes += bytes_of(named.tensor);
  }
  queue.submit(std::move(command));
}

}  // namespace quark::ops
