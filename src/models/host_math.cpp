#include "models/host_math.h"

#include "core/check.h"
#include "quark/ops/copy.h"
#include "quark/ops/linear.h"
#include "runtime/transfer.h"

namespace quark {

Device& host_device() {
  static const std::shared_ptr<Device> device = open_device("cpu");
  return *device;
}

Tensor host_tensor(const Shape& shape, std::span<const float> values) {
  return make_tensor(*host_device().create_stream(), DType::kF32, shape, values);
}

Tensor host_zeros(const Shape& shape) {
  return make_zeros(*host_device().create_stream(), DType::kF32, shape);
}

std::span<float> values_of(const Tensor& tensor) {
  ensure(
      &tensor.device() == &host_device() && tensor.dtype() == DType::kF32 && tensor.is_contiguous(),
      "only a contiguous f32 tensor on the host has values to hand");
  return {tensor.data<float>(), static_cast<size_t>(tensor.element_count())};
}

void host_copy(const Tensor& from, const Tensor& to) {
  ops::run(*host_device().create_stream(), ops::Copy{.from = from, .to = to});
}

Tensor to_f32(const Tensor& view, ops::Activation activation) {
  Tensor out = Tensor::empty(host_device(), DType::kF32, view.shape());
  ops::run(*host_device().create_stream(),
           ops::Copy{.from = view, .activation = activation, .to = out});
  return out;
}

Tensor host_gemm(const Tensor& a, const Tensor& weight, ops::Activation activation) {
  Tensor out = Tensor::empty(host_device(), DType::kF32, {a.extent(0), weight.extent(0)});
  ops::run(*host_device().create_stream(),
           ops::Linear{.a = a, .weight = weight, .activation = activation, .out = out});
  return out;
}

void Uploader::put(const Tensor& to, const Tensor& from) {
  ensure(to.element_count() == from.element_count(), "cannot fill {} from {}", to_string(to),
         to_string(from));
  // Converting before taking the lock lets the other threads' uploads go on meanwhile.
  Tensor ready = from;
  if (!from.is_contiguous() || from.dtype() != to.dtype()) {
    ready = Tensor::empty(host_device(), to.dtype(), from.shape());
    host_copy(from, ready);
  }
  const std::scoped_lock lock(mutex_);
  stream_->upload(to, {ready.address(), ready.span_bytes()});
}

}  // namespace quark
