#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "quark/core/dtype.h"
#include "quark/core/shape.h"

namespace quark {

class Device;

/// A strided view of memory on a device. Copies and views share the memory, and keep it and the
/// device alive. A default tensor is absent, which is how an op's optional operand is left out.
class Tensor {
 public:
  Tensor() = default;

  /// Contiguous, uninitialised and aligned to 256 bytes.
  static Tensor empty(Device& device, DType dtype, Shape shape);
  /// A contiguous view of memory that `owner` keeps alive.
  static Tensor wrap(Device& device, DType dtype, Shape shape, void* address,
                     std::shared_ptr<const void> owner);

  explicit operator bool() const { return device_ != nullptr; }

  Device& device() const { return *device_; }
  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  const Shape& strides() const { return strides_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  /// A negative axis counts from the end, here and below.
  int64_t extent(int axis) const;
  int64_t stride(int axis) const;
  int64_t element_count() const { return quark::element_count(shape_); }
  /// From the first element to the end of the last.
  size_t span_bytes() const;
  /// Whether the axes from `first_axis` on are dense and in order.
  bool is_contiguous(int first_axis = 0) const;

  /// The first element, in the device's address space.
  std::byte* address() const { return address_; }
  template <class T>
  T* data() const {
    return reinterpret_cast<T*>(address_);
  }

  /// Indices `begin`, `begin + step` and so on below `end`.
  Tensor slice(int axis, int64_t begin, int64_t end, int64_t step = 1) const;
  /// One index, without the axis.
  Tensor select(int axis, int64_t index) const;
  /// Throws if the strides do not allow it without a copy.
  Tensor reshape(Shape shape) const;
  /// The same layout in other memory, as `wrap` takes that.
  Tensor moved_to(Device& device, void* address, std::shared_ptr<const void> owner) const;
  /// Axis i of the result is axis `order[i]` of this one.
  Tensor permute(const std::vector<int>& order) const;
  /// Any view of the memory from its first element on. No stride may be negative, and the view
  /// may not reach further than this one. A stride of 0 repeats an element.
  Tensor strided(Shape shape, Shape strides) const;
  /// The same bytes as another type. The last axis, which must be dense, changes to fit.
  Tensor reinterpret(DType dtype) const;
  /// All the memory from the first element to the last, gaps included, as u8 [span_bytes].
  Tensor spanned_bytes() const;

 private:
  size_t axis_index(int axis) const;

  std::shared_ptr<Device> device_;
  std::shared_ptr<const void> owner_;
  std::byte* address_ = nullptr;
  DType dtype_ = DType::kF32;
  Shape shape_;
  Shape strides_;
};

/// For the arguments of a launch.
struct NamedTensor {
  std::string_view name;
  const Tensor& tensor;
};
using NamedTensors = std::initializer_list<NamedTensor>;

/// As "bf16 [2, 3]", or "nothing".
std::string to_string(const Tensor& tensor);
/// As "bf16 [2, 3] with strides [8, 1]", or "nothing".
std::string describe_layout(const Tensor& tensor);

}  // namespace quark
