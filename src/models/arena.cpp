#include "models/arena.h"

namespace quark {
namespace {

constexpr int64_t kAlignment = 256;

}  // namespace

Tensor Arena::take(DType dtype, const Shape& shape) {
  const int64_t begin = used_;
  const int64_t bytes = element_count(shape) * size_of(dtype);
  used_ += round_up(bytes, kAlignment);
  if (!memory_) return Tensor::empty(*open_offline_device({}), dtype, shape);
  return memory_.slice(0, begin, begin + bytes).reinterpret(dtype).reshape(shape);
}

}  // namespace quark
