#include "lang/argument.h"

#include <utility>

#include "core/check.h"
#include "lang/kernel.h"

namespace quark::lang {
namespace {

int64_t along(const Shape& shape, int axis) {
  return shape.at(axis < 0 ? shape.size() + axis : axis);
}

ir::Value add_parameter(const Argument& argument, std::optional<ir::TensorMap> map) {
  require<KernelError>(static_cast<bool>(argument), "kernel '{}' uses an absent tensor",
                       builder().kernel().name);
  return builder().add_parameter({argument.name, argument.dtype, std::move(map)});
}

}  // namespace

int Argument::extent(int axis) const {
  const int64_t size = along(shape, axis);
  require(std::in_range<int>(size), "kernels index with 32 bits, and '{}' has the shape {}", name,
          to_string(shape));
  return static_cast<int>(size);
}

int64_t Argument::stride(int axis) const { return along(strides, axis); }

Pointer Argument::input() const { return {output().address, dtype, true}; }

Pointer Argument::output() const {
  const ir::Kernel& kernel = builder().kernel();
  for (size_t i = 0; i < kernel.parameters.size(); ++i) {
    const ir::Parameter& parameter = kernel.parameters[i];
    if (parameter.name == name && !parameter.map) return {kernel.body.arguments[i], dtype};
  }
  return {add_parameter(*this, std::nullopt), dtype};
}

MappedTensor mapped(const Argument& tensor, const ir::TensorMap& map) {
  return {add_parameter(tensor, map), tensor.dtype};
}

MappedTensor mapped_by_rows(const Argument& matrix, int box_rows) {
  const int rows = matrix.extent(0);
  const int columns = matrix.extent(1);
  // A single row's stride is arbitrary, but the map's must be aligned.
  return mapped(matrix, {.extents = {columns, rows},
                         .strides = {1, rows > 1 ? matrix.stride(0) : round_up(columns, 16)},
                         .box = {128 / size_of(matrix.dtype), box_rows}});
}

}  // namespace quark::lang
