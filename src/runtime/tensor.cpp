#include "quark/runtime/tensor.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <optional>
#include <utility>

#include "core/check.h"
#include "runtime/device.h"

namespace quark {
namespace {

/// Shapes come from files, so their products cannot be trusted to fit.
size_t checked_bytes(DType dtype, const Shape& shape) {
  int64_t bytes = size_of(dtype);
  for (const int64_t extent : shape) {
    if (extent < 0 || extent > std::numeric_limits<int64_t>::max() / bytes) {
      fail("a tensor cannot have the shape {}", to_string(shape));
    }
    bytes *= std::max<int64_t>(extent, 1);
  }
  return element_count(shape) * size_of(dtype);
}

/// Strides that lay `to` over the elements of (`from`, `strides`), if there are any. Both shapes
/// are cut, from the inside out, into runs of axes that hold equally many elements, and each run of
/// `from` must be evenly spaced.
std::optional<Shape> reshaped_strides(const Shape& from, const Shape& strides, const Shape& to) {
  Shape result(to.size());
  size_t from_axis = from.size();
  int64_t unused = 1;  // What is left of the current run.
  int64_t stride = 1;
  for (size_t axis = to.size(); axis-- > 0;) {
    while (unused % to[axis] != 0) {
      --from_axis;
      if (from[from_axis] == 1) continue;
      if (unused == 1) stride = strides[from_axis];
      if (strides[from_axis] != stride * unused) return std::nullopt;
      unused *= from[from_axis];
    }
    result[axis] = stride;
    stride *= to[axis];
    unused /= to[axis];
  }
  return result;
}

}  // namespace

Tensor Tensor::empty(Device& device, DType dtype, Shape shape) {
  const std::shared_ptr<std::byte> memory = device.allocate(checked_bytes(dtype, shape));
  return wrap(device, dtype, std::move(shape), memory.get(), memory);
}

Tensor Tensor::wrap(Device& device, DType dtype, Shape shape, void* address,
                    std::shared_ptr<const void> owner) {
  checked_bytes(dtype, shape);
  Tensor tensor;
  tensor.device_ = device.shared_from_this();
  tensor.owner_ = std::move(owner);
  tensor.address_ = static_cast<std::byte*>(address);
  tensor.dtype_ = dtype;
  tensor.strides_ = contiguous_strides(shape);
  tensor.shape_ = std::move(shape);
  return tensor;
}

Tensor Tensor::moved_to(Device& device, void* address, std::shared_ptr<const void> owner) const {
  Tensor moved = *this;
  moved.device_ = device.shared_from_this();
  moved.owner_ = std::move(owner);
  moved.address_ = static_cast<std::byte*>(address);
  return moved;
}

size_t Tensor::axis_index(int axis) const {
  if (axis < -rank() || axis >= rank()) fail("{} has no axis {}", to_string(*this), axis);
  return axis < 0 ? axis + rank() : axis;
}

int64_t Tensor::extent(int axis) const { return shape_[axis_index(axis)]; }

int64_t Tensor::stride(int axis) const { return strides_[axis_index(axis)]; }

size_t Tensor::span_bytes() const {
  const int64_t count = *this ? element_count() : 0;
  return count == 0 ? 0 : (offset_of(count - 1, shape_, strides_) + 1) * size_of(dtype_);
}

bool Tensor::is_contiguous(int first_axis) const {
  const int first = first_axis < 0 ? first_axis + rank() : first_axis;
  int64_t dense = 1;
  for (int axis = rank() - 1; axis >= std::max(first, 0); --axis) {
    if (shape_[axis] != 1 && strides_[axis] != dense) return element_count() == 0;
    dense *= shape_[axis];
  }
  return true;
}

Tensor Tensor::slice(int axis, int64_t begin, int64_t end, int64_t step) const {
  const size_t index = axis_index(axis);
  if (begin < 0 || begin > end || end > shape_[index] || step < 1) {
    fail("cannot take {}..{} in steps of {} from axis {} of {}", begin, end, step, axis,
         to_string(*this));
  }
  Tensor view = *this;
  view.address_ += begin * strides_[index] * size_of(dtype_);
  view.shape_[index] = ceil_div(end - begin, step);
  view.strides_[index] *= step;
  return view;
}

Tensor Tensor::select(int axis, int64_t index) const {
  Tensor view = slice(axis, index, index + 1);
  const auto position = static_cast<ptrdiff_t>(axis_index(axis));
  view.shape_.erase(view.shape_.begin() + position);
  view.strides_.erase(view.strides_.begin() + position);
  return view;
}

Tensor Tensor::reshape(Shape shape) const {
  if (!*this || checked_bytes(dtype_, shape) != checked_bytes(dtype_, shape_)) {
    fail("cannot reshape {} to {}", to_string(*this), to_string(shape));
  }
  std::optional<Shape> strides =
      is_contiguous() ? contiguous_strides(shape) : reshaped_strides(shape_, strides_, shape);
  if (!strides) {
    fail("cannot reshape {} to {} without a copy", describe_layout(*this), to_string(shape));
  }
  Tensor view = *this;
  view.shape_ = std::move(shape);
  view.strides_ = std::move(*strides);
  return view;
}

Tensor Tensor::permute(const std::vector<int>& order) const {
  std::vector<int> axes(shape_.size());
  std::iota(axes.begin(), axes.end(), 0);
  if (!std::is_permutation(order.begin(), order.end(), axes.begin(), axes.end())) {
    fail("{} is not an order of the axes of {}", to_string(Shape(order.begin(), order.end())),
         to_string(*this));
  }
  Tensor view = *this;
  for (const int axis : axes) {
    view.shape_[axis] = shape_[order[axis]];
    view.strides_[axis] = strides_[order[axis]];
  }
  return view;
}

Tensor Tensor::strided(Shape shape, Shape strides) const {
  checked_bytes(dtype_, shape);
  double last = 0;  // In floating point, where no stride can overflow it.
  bool fits = shape.size() == strides.size();
  for (size_t axis = 0; fits && axis < shape.size(); ++axis) {
    fits = strides[axis] >= 0;
    last += static_cast<double>(shape[axis] - 1) * static_cast<double>(strides[axis]);
  }
  const bool is_empty = quark::element_count(shape) == 0;
  if (!fits || (!is_empty && last * size_of(dtype_) >= static_cast<double>(span_bytes()))) {
    fail("cannot view {} as {} with strides {}", describe_layout(*this), to_string(shape),
         to_string(strides));
  }
  Tensor view = *this;
  view.shape_ = std::move(shape);
  view.strides_ = std::move(strides);
  return view;
}

Tensor Tensor::reinterpret(DType dtype) const {
  Tensor view = *this;
  view.dtype_ = dtype;
  if (size_of(dtype) == size_of(dtype_)) return view;

  bool fits = rank() > 0 && is_contiguous(-1) &&
              reinterpret_cast<uintptr_t>(address_) % size_of(dtype) == 0;
  for (int axis = 0; fits && axis < rank(); ++axis) {
    int64_t& elements = axis + 1 < rank() ? view.strides_[axis] : view.shape_[axis];
    fits = elements * size_of(dtype_) % size_of(dtype) == 0;
    elements = elements * size_of(dtype_) / size_of(dtype);
  }
  if (!fits) fail("cannot view {} as {}", describe_layout(*this), name_of(dtype));
  view.strides_.back() = 1;
  return view;
}

Tensor Tensor::spanned_bytes() const {
  Tensor view = *this;
  view.dtype_ = DType::kU8;
  view.shape_ = {static_cast<int64_t>(span_bytes())};
  view.strides_ = {1};
  return view;
}

std::string to_string(const Tensor& tensor) {
  if (!tensor) return "nothing";
  return fmt::format("{} {}", name_of(tensor.dtype()), to_string(tensor.shape()));
}

std::string describe_layout(const Tensor& tensor) {
  if (!tensor) return "nothing";
  return fmt::format("{} with strides {}", to_string(tensor), to_string(tensor.strides()));
}

}  // namespace quark
