#include "quark/ops/runtime.h"

#include "core/check.h"
#include "ops/checked_device.h"
#include "ops/runtime_state.h"
#include "ops/user/launch.h"
#include "runtime/gpu.h"
#include "runtime/transfer.h"

namespace quark {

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
  ops::Signature signature{name};
  for (const NamedTensor& named : tensors) {
    signature.fields.emplace_back(named.name, named.tensor);
    impl_->require_own(named.name, named.tensor);
  }
  submit([&](Queue& queue) { ops::launch_user_kernel(queue, signature, Variant(kernel), kernel); });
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
