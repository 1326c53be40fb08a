// Running ops, and kernels of your own. This header brings the whole public kernel language.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "quark/core/error.h"
#include "quark/lang/argument.h"
#include "quark/lang/attention.h"
#include "quark/lang/control.h"
#include "quark/lang/gemm.h"
#include "quark/lang/math.h"
#include "quark/lang/mma.h"
#include "quark/lang/print.h"
#include "quark/lang/rows.h"
#include "quark/lang/threads.h"
#include "quark/ops/op.h"

namespace quark {

namespace ops {
/// Finds the op's own `run`, which a member of that name would hide.
template <class Op>
void submit(Queue& queue, const Op& op) {
  run(queue, op);
}
}  // namespace ops

/// A device, and work on it in order. Any thread may call it. Copies are the same runtime.
class Runtime {
 public:
  /// Builds a kernel. It is a plain function, so that nothing but the tensors' types, shapes and
  /// strides can change the result.
  using Kernel = void (*)(const lang::Arguments&);

  /// As in `ModelOptions`. On "cpu", kernels of your own run in the simulator.
  explicit Runtime(std::string_view device = "auto", std::string_view target = {});

  /// Never "auto": "cuda:0".
  const std::string& device() const;

  /// Contiguous and uninitialised. The simulator fills it with NaN.
  Tensor empty(DType dtype, Shape shape);
  /// Converts the values to any float type.
  Tensor upload(DType dtype, Shape shape, std::span<const float> values);
  Tensor upload(Shape shape, std::span<const int32_t> values);
  /// Waits for the elements of any view, with the last axis running fastest.
  std::vector<float> download(const Tensor& tensor);

  /// Queues an op from one of the other headers in this folder.
  template <class Op>
  void run(const Op& op) {
    submit([&](Queue& queue) { ops::submit(queue, op); });
  }
  /// Queues the kernel, which is built and compiled once for each layout of the tensors. Names are
  /// C identifiers. A mistake in the kernel is a `KernelError`.
  void launch(std::string_view name, Kernel kernel, NamedTensors tensors);
  void synchronize();

  struct Impl;
  /// For quark's own bindings.
  Impl& impl() const { return *impl_; }

 private:
  void submit(const std::function<void(Queue&)>& work);

  std::shared_ptr<Impl> impl_;
};

}  // namespace quark
