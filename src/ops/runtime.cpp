#include "quark/ops/runtime.h"

#include <algorithm>
#include <cctype>

#include "core/check.h"
#include "ops/checked_device.h"
#include "ops/launch.h"
#include "ops/runtime_state.h"
#include "runtime/gpu.h"
#include "runtime/transfer.h"

namespace quark {
namespace {

void require_identifier(std::string_view name) {
  const auto is_allowed = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  require(!name.empty() && std::isalpha(static_cast<unsigned char>(name.front())) != 0 &&
              std::ranges::all_of(name, is_allowed),
          "'{}' cannot name a kernel or a tensor: begin with a letter, and go on with letters, "
          "digits and '_'",
          name);
}

}  // namespace

void Runtime::Impl::require_own(std::string_view name, const Tensor& tensor) const {
  if (!tensor || &tensor.device() == device.get()) return;
  fail("'{}' belongs to another runtime, on {}, than this one on {}", name,
       tensor.device().info().id, device->info().id);
}

std::unique_lock<ForkSafeMutex> Runtime::Impl::lock() {
  if (device->info().is_gpu()) gpu::require_own();
  return std::unique_lock(mutex_);
}

Runtime::Runtime(std::string_view device, std::string_view target)
    : impl_(std::make_shared<Impl>(ops::open_checked_device(device, target))) {}

const std::string& Runtime::device() const { return impl_->device->info().id; }

Tensor Runtime::empty(DType dtype, Shape shape) {
  return impl_->pool->empty(dtype, std::move(shape));
}

Tensor Runtime::upload(DType dtype, Shape shape, std::span<const float> values) {
  Tensor tensor = empty(dtype, std::move(shape));
  const auto lock = impl_->lock();
  quark::upload(*impl_->stream, tensor, values);
  return tensor;
}

Tensor Runtime::upload(Shape shape, std::span<const int32_t> values) {
  Tensor tensor = empty(DType::kI32, std::move(shape));
  const auto lock = impl_->lock();
  quark::upload(*impl_->stream, tensor, values);
  return tensor;
}

std::vector<float> Runtime::download(const Tensor& tensor) {
  impl_->require_own("tensor", tensor);
  const auto lock = impl_->lock();
  return download_floats(*impl_->stream, tensor);
}

void Runtime::launch(std::string_view name, Kernel kernel, NamedTensors tensors) {
  require(kernel != nullptr, "the kernel '{}' is null", name);
  require(impl_->device->info().target.has_value(),
          "the CPU runs no kernels: use a GPU, or the device 'sim'");
  require_identifier(name);
  ops::Signature signature{name};
  for (const NamedTensor& named : tensors) {
    signature.fields.emplace_back(named.name, named.tensor);
    require_identifier(named.name);
    impl_->require_own(named.name, named.tensor);
  }
  const auto lock = impl_->lock();
  ops::launch_variant(*impl_->stream, signature, Variant(kernel), {}, kernel);
}

void Runtime::submit(const std::function<void(Queue&)>& work) {
  const auto lock = impl_->lock();
  QueueAdapter queue = impl_->pooled(*impl_->stream);
  work(queue);
}

void Runtime::synchronize() {
  const auto lock = impl_->lock();
  impl_->stream->synchronize();
}

}  // namespace quark
