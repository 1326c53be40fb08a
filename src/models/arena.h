#pragma once

#include <cstdint>
#include <utility>

#include "runtime/device.h"

namespace quark {

/// Lays many tensors out in one allocation, so that none is rounded up to a page, and a shortage
/// of memory is reported at once, with the whole need.
class Arena {
 public:
  /// Returns `take_tensors(arena)`. It is called twice, first only to measure, so it must do
  /// nothing but take tensors and make views of them.
  template <class TakeTensors>
  static auto lay_out(Device& device, const TakeTensors& take_tensors) {
    Arena measure(device, Tensor());
    take_tensors(measure);
    Arena arena(device, Tensor::empty(device, DType::kU8, {measure.used_}));
    return take_tensors(arena);
  }

  /// Divides bytes that exist already.
  explicit Arena(const Tensor& memory) : Arena(memory.device(), memory) {}

  const Device& device() const { return device_; }
  /// As `Tensor::empty`.
  Tensor take(DType dtype, const Shape& shape);
  /// Everything, as u8. Absent while measuring.
  const Tensor& memory() const { return memory_; }

 private:
  Arena(Device& device, Tensor memory) : device_(device), memory_(std::move(memory)) {}

  Device& device_;
  Tensor memory_;
  int64_t used_ = 0;
};

}  // namespace quark
