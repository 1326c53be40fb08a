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

MappedTensor Argument::mapped(const ir::TensorMap& map) const {
  return {add_parameter(*this, map), dtype};
}

MappedTensor Argument::mapped_by_rows(int box_rows) const {
  // A single row's stride is arbitrary, but the map's must be aligned.
  const int64_t row_stride = extent(0) > 1 ? stride(0) : round_up(extent(1), 16);
  return mapped({.extents = {extent(1), extent(0)},
                 .strides = {1, row_stride},
                 .box = {128 / size_of(dtype), box_rows}});
}

}  // namespace quark::lang
