#include <algorithm>
#include <array>
#include <cstring>

#include "core/check.h"
#include "core/convert.h"
#include "core/parallel.h"
#include "ops/copy/copy.h"
#include "ops/host/simd.h"

namespace quark::ops::detail {
namespace {

constexpr int64_t kPiece = 4096;

/// Calls `visit(address, position, length)` for each dense run among `count` elements from `first`.
template <class Visit>
void for_each_run(const Tensor& tensor, int64_t first, int64_t count, const Visit& visit) {
  int axis = 0;
  while (!tensor.is_contiguous(axis)) ++axis;
  const int64_t run = element_count({tensor.shape().begin() + axis, tensor.shape().end()});
  for (int64_t done = 0; done < count;) {
    const int64_t length = std::min(count - done, run - (first + done) % run);
    const int64_t offset = offset_of(first + done, tensor.shape(), tensor.strides());
    visit(tensor.address() + offset * size_of(tensor.dtype()), done, length);
    done += length;
  }
}

std::byte* row_at(const Tensor& tensor, const Tensor& rows, int64_t i) {
  const int64_t row = rows ? rows.data<int32_t>()[i * rows.stride(0)] : i;
  require(row >= 0 && row < tensor.extent(0), "copy_rows: a row must be below {}, but got {}",
          tensor.extent(0), row);
  return tensor.address() + row * tensor.stride(0) * size_of(tensor.dtype());
}

}  // namespace

void compute_on_host(const Copy& op) {
  const int64_t total = op.from.element_count();
  parallel_for(ceil_div(total, kPiece), [&](int64_t piece) {
    const int64_t first = piece * kPiece;
    const int64_t count = std::min(kPiece, total - first);
    std::array<float, kPiece> values;
    for_each_run(op.from, first, count, [&](const std::byte* from, int64_t at, int64_t length) {
      convert_elements(from, op.from.dtype(), &values[at], DType::kF32, length);
    });
    host::activate(std::span(values).first(count), op.activation);
    for_each_run(op.to, first, count, [&](std::byte* to, int64_t at, int64_t length) {
      convert_elements(&values[at], DType::kF32, to, op.to.dtype(), length);
    });
  });
}

void compute_on_host(const CopyRows& op) {
  const size_t row_bytes = op.from.select(0, 0).span_bytes();
  parallel_for((op.from_rows ? op.from_rows : op.from).extent(0), [&](int64_t i) {
    std::memmove(row_at(op.to, op.to_rows, i), row_at(op.from, op.from_rows, i), row_bytes);
  });
}

}  // namespace quark::ops::detail
