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

using Piece = std::array<float, kPiece>;  // Or as many elements of any other type.

Piece read(const Tensor& from, int64_t first, int64_t count, DType as) {
  Piece piece;
  for_each_run(from, first, count, [&](const std::byte* run, int64_t at, int64_t length) {
    std::byte* const to = std::as_writable_bytes(std::span(piece)).data() + at * size_of(as);
    cast_elements(run, from.dtype(), to, as, length);
  });
  return piece;
}

void write(const Tensor& to, int64_t first, int64_t count, const Piece& piece, DType as) {
  for_each_run(to, first, count, [&](std::byte* run, int64_t at, int64_t length) {
    cast_elements(std::as_bytes(std::span(piece)).data() + at * size_of(as), as, run, to.dtype(),
                  length);
  });
}

void for_each_piece(const Tensor& tensor,
                    const std::function<void(int64_t first, int64_t count)>& visit) {
  const int64_t total = tensor.element_count();
  parallel_for(ceil_div(total, kPiece), [&](int64_t piece) {
    visit(piece * kPiece, std::min(kPiece, total - piece * kPiece));
  });
}

std::byte* row_at(const Tensor& tensor, const Tensor& rows, int64_t i) {
  const int64_t row = rows ? rows.data<int32_t>()[i * rows.stride(0)] : i;
  require(row >= 0 && row < tensor.extent(0), "copy_rows: a row must be below {}, but got {}",
          tensor.extent(0), row);
  return tensor.address() + row * tensor.stride(0) * size_of(tensor.dtype());
}

}  // namespace

void compute_on_host(const Copy& op) {
  // f32 would round large integers.
  const bool is_exact = op.from.dtype() == op.to.dtype() && op.activation == Activation::kNone;
  const DType between = is_exact ? op.to.dtype() : DType::kF32;
  for_each_piece(op.to, [&](int64_t first, int64_t count) {
    Piece values = read(op.from, first, count, between);
    if (!is_exact) host::activate(std::span(values).first(count), op.activation);
    write(op.to, first, count, values, between);
  });
}

void compute_on_host(const Combine& op) {
  for_each_piece(op.out, [&](int64_t first, int64_t count) {
    Piece a = read(op.a, first, count, DType::kF32);
    const Piece b = read(op.b, first, count, DType::kF32);
    for (int64_t i = 0; i < count; ++i) a[i] = apply(op.op, a[i], b[i]);
    write(op.out, first, count, a, DType::kF32);
  });
}

void compute_on_host(const CopyRows& op) {
  const size_t row_bytes = op.from.select(0, 0).span_bytes();
  parallel_for((op.from_rows ? op.from_rows : op.from).extent(0), [&](int64_t i) {
    std::memmove(row_at(op.to, op.to_rows, i), row_at(op.from, op.from_rows, i), row_bytes);
  });
}

}  // namespace quark::ops::detail
