#include "lang/argument.h"

#include <limits>
#include <numeric>
#include <utility>

#include "core/check.h"
#include "lang/kernel.h"

namespace quark::lang {
namespace {

void require_present(const Argument& argument) {
  if (!argument) fail<KernelError>("kernel '{}' uses an absent tensor", builder().kernel().name);
}

int64_t along(const Argument& argument, const Shape& entries, int axis) {
  require_present(argument);
  return entries.at(axis < 0 ? entries.size() + axis : axis);
}

ir::Value add_parameter(const Argument& argument, std::optional<ir::TensorMap> map) {
  require_present(argument);
  return builder().add_parameter({argument.name, argument.dtype, std::move(map)});
}

ir::Value number_parameter(std::string_view name, DType dtype, const Extent& number) {
  const ir::Kernel& kernel = builder().kernel();
  for (size_t i = 0; i < kernel.parameters.size(); ++i) {
    if (kernel.parameters[i].number == number) return kernel.body.arguments[i];
  }
  return builder().add_parameter({std::string(name), dtype, std::nullopt, number});
}

Extent any_number(int index) {
  return Extent::number(index, std::numeric_limits<int32_t>::min(),
                        std::numeric_limits<int32_t>::max());
}

int64_t static_entry(const Argument& argument, const Shape& entries, int axis) {
  const int64_t entry = along(argument, entries, axis);
  if (entry < 0)
    fail<KernelError>("kernel '{}': axis {} of '{}' is dynamic, so use size() and step()",
                      builder().kernel().name, axis, argument.name);
  return entry;
}

}  // namespace

ir::Value detail::value_of(const Extent& extent, Location where) {
  if (extent.is_static()) return I32(extent.most(), where).ir();
  return number_parameter("size", DType::kI32, extent);
}

F32 float_parameter(std::string_view name, int index) {
  return F32(number_parameter(name, DType::kF32, any_number(index)));
}

I32 int_parameter(std::string_view name, int index) {
  return I32(number_parameter(name, DType::kI32, any_number(index)));
}

Extent Argument::size(int axis) const {
  const int64_t entry = along(*this, shape, axis);
  if (entry >= 0) return extent(axis);
  return Extent::number(static_cast<int>(dynamic_entry(entry)), kLeastDynamicExtent,
                        kMostDynamicExtent);
}

Extent Argument::step(int axis) const {
  const int64_t entry = along(*this, strides, axis);
  if (entry >= 0) return entry;
  return Extent::number(static_cast<int>(dynamic_entry(entry)), 0,
                        std::numeric_limits<int32_t>::max());
}

int Argument::extent(int axis) const {
  const int64_t size = static_entry(*this, shape, axis);
  require(std::in_range<int>(size), "kernels index with 32 bits, and '{}' has the shape {}", name,
          to_string(shape));
  return static_cast<int>(size);
}

int64_t Argument::stride(int axis) const { return static_entry(*this, strides, axis); }

Argument Argument::at(I32 index, Location where) const {
  expect(!shape.empty(), where, "'{}' has no axis to index", name);
  const Extent stride = step(0);
  Argument part = *this;
  part.start = output().advanced(index, stride, where);
  part.shape.erase(part.shape.begin());
  part.strides.erase(part.strides.begin());
  const int64_t unit = stride.is_static() ? stride.most() : 1;
  part.alignment = static_cast<int>(std::gcd(unit * size_of(dtype), alignment));
  return part;
}

Pointer Argument::input() const {
  const ir::Value address = output().address;
  return {address, dtype, !is_written && address.type == ir::Type::kGlobalPtr};
}

Pointer Argument::output() const {
  if (start) return *start;
  const ir::Kernel& kernel = builder().kernel();
  for (size_t i = 0; i < kernel.parameters.size(); ++i) {
    const ir::Parameter& parameter = kernel.parameters[i];
    if (parameter.name == name && !parameter.map && !parameter.number)
      return {kernel.body.arguments[i], dtype};
  }
  return {add_parameter(*this, std::nullopt), dtype};
}

MappedTensor mapped(const Argument& tensor, const ir::TensorMap& map) {
  return {add_parameter(tensor, map), tensor.dtype};
}

MappedTensor mapped_by_rows(const Argument& matrix, int box_rows) {
  const Extent rows = matrix.size(0);
  const int columns = matrix.extent(1);
  // A single row's stride is arbitrary, but the map's must be aligned.
  return mapped(matrix, {.extents = {columns, rows},
                         .strides = {1, rows.most() > 1 ? matrix.stride(0) : round_up(columns, 16)},
                         .box = {128 / size_of(matrix.dtype), box_rows}});
}

}  // namespace quark::lang
