#include <algorithm>
#include <array>
#include <cstring>

#include "core/convert.h"
#include "lang/gather.h"
#include "ops/define.h"
#include "quark/ops/copy.h"

namespace quark::ops {
namespace {

Signature signature_of(const Copy& op) {
  return {"copy",
          {{"from", op.from, "any"}, {"activation", op.activation}, {"to", op.to, "out any"}}};
}

Signature signature_of(const Combine& op) {
  return {"combine", {{"a", op.a}, {"op", op.op}, {"b", op.b}, {"out", op.out, "out"}}};
}

Signature signature_of(const CopyRows& op) {
  return {.op = "copy_rows",
          .fields = {{"from", op.from, "any"},
                     {"from_rows", op.from_rows, "optional i32 [*]"},
                     {"to", op.to, "out any"},
                     {"to_rows", op.to_rows, "optional i32 [*]"}},
          .allows_empty = false};
}

/// `Number` is a host's or a kernel's.
template <class Number>
Number apply(Operator op, Number a, Number b) {
  if (op == Operator::kAdd) return a + b;
  if (op == Operator::kSubtract) return a - b;
  return op == Operator::kMultiply ? a * b : a / b;
}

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

Extent count_of(const Argument& tensor) {
  Extent count = 1;
  for (int axis = 0; axis < std::ssize(tensor.shape); ++axis) count = count * tensor.size(axis);
  return count;
}

Pointer element_at(const Argument& tensor, Pointer start, I32 index) {
  for (int axis = static_cast<int>(tensor.shape.size()) - 1; axis >= 0; --axis) {
    start = start.advanced(axis > 0 ? index % tensor.extent(axis) : index, tensor.step(axis));
    index = index / tensor.size(axis);
  }
  return start;
}

void copy_kernel(const Arguments& arguments) {
  const auto activation = arguments.option<Activation>("activation");
  const Argument from = arguments["from"];
  const Argument to = arguments["to"];
  for_each_item(count_of(to), [&](I32 index) {
    const Pointer source = element_at(from, from.input(), index);
    const Pointer place = element_at(to, to.output(), index);
    if (from.dtype == to.dtype && activation == Activation::kNone) {
      const ir::Type bits = size_of(to.dtype) == 1 ? ir::Type::kU8 : element_type(to.dtype);
      store_values(place, load_values(source, bits, 1));
      return;
    }
    const F32 value = activate(load_float(source), activation);
    store_floats(
        place,
        {is_float(to.dtype) ? value : select(value < 0, 0 - floor(0 - value), floor(value))});
  });
}

void combine_kernel(const Arguments& arguments) {
  const auto op = arguments.option<Operator>("op");
  const Argument out = arguments["out"];
  for_each_item(count_of(out), [&](I32 index) {
    const auto operand = [&](const Argument& x) {
      return load_float(element_at(x, x.input(), index));
    };
    const F32 a = operand(arguments["a"]);
    store_floats(element_at(out, out.output(), index), {apply(op, a, operand(arguments["b"]))});
  });
}

void copy_rows_kernel(const Arguments& arguments) {
  constexpr int kPieceBytes = 16;
  const Argument to = arguments["to"];
  const Argument to_rows = arguments["to_rows"];
  const int64_t pieces = element_count(to.shape) / to.extent(0) * size_of(to.dtype) / kPieceBytes;

  for_each_item((to_rows ? to_rows : to).extent(0) * pieces, [&](I32 item) {
    const auto piece_in = [&](const Argument& tensor, const Pointer& start, const Argument& rows) {
      I32 row = item / pieces;
      if (rows) row = load_int(rows.input().advanced(row, rows.stride(0)));
      return Chunk{
          start.advanced(row, tensor.stride(0)).as(DType::kU8).advanced(item % pieces, kPieceBytes),
          is_index(row, tensor.extent(0))};
    };
    const Argument from = arguments["from"];
    const Chunk source = piece_in(from, from.input(), arguments["from_rows"]);
    const Chunk place = piece_in(to, to.output(), to_rows);
    ir::Values words = load_values(source.start, U32::kType, 4, source.is_present);
    for (ir::Value& word : words) word = select(source.is_present, U32(word), ~0U).ir();
    store_values(place.start, words, place.is_present);
  });
}

/// The first axis is dynamic, which takes no division.
void launch_elementwise(Queue& queue, Signature signature, void (*body)(const Arguments&)) {
  for (Field& field : signature.fields) field.rule = "[M]";
  launch(queue, signature, body);
}

void launch_kernel(Queue& queue, const Copy& op) {
  launch_elementwise(queue, signature_of(op), copy_kernel);
}

void launch_kernel(Queue& queue, const Combine& op) {
  launch_elementwise(queue, signature_of(op), combine_kernel);
}

void launch_kernel(Queue& queue, const CopyRows& op) {
  launch(queue, signature_of(op), copy_rows_kernel);
}

/// Kernels number their elements with 32 bits, so an op on more is cut along its longest axis.
template <class Op>
void dispatch_in_parts(Queue& queue, const Op& op, std::initializer_list<Tensor Op::*> operands) {
  const Shape& shape = (op.*(*operands.begin())).shape();
  if (element_count(shape) == 0) return;
  if (element_count(shape) <= 1 << 30) return dispatch(queue, op, compute_on_host, launch_kernel);
  const auto axis = static_cast<int>(std::ranges::max_element(shape) - shape.begin());
  for (const int half : {0, 1}) {
    Op part = op;
    for (const auto operand : operands)
      part.*operand =
          (op.*operand).slice(axis, shape[axis] * half / 2, shape[axis] * (half + 1) / 2);
    dispatch_in_parts(queue, part, operands);
  }
}

}  // namespace

void run(Queue& queue, const Copy& op) {
  Validator(queue, signature_of(op))("to").shape(op.from.shape());
  dispatch_in_parts(queue, op, {&Copy::from, &Copy::to});
}

void run(Queue& queue, const Combine& op) {
  const Validator check(queue, signature_of(op));
  check("b").shape(op.a.shape());
  check("out").shape(op.a.shape());
  dispatch_in_parts(queue, op, {&Combine::a, &Combine::b, &Combine::out});
}

void run(Queue& queue, const CopyRows& op) {
  const Validator check(queue, signature_of(op));
  check.that(op.from.rank() > 0 && op.to.rank() > 0,
             "both tensors must have rows, but got {} and {}", to_string(op.from),
             to_string(op.to));
  check("from").aligned_rows();
  check("to").type(op.from.dtype()).aligned_rows();
  const size_t from_bytes = op.from.select(0, 0).span_bytes();
  const size_t to_bytes = op.to.select(0, 0).span_bytes();
  check.that(from_bytes == to_bytes && to_bytes % 16 == 0,
             "rows must have one size, a multiple of 16 bytes, but got {} and {}", from_bytes,
             to_bytes);
  const int64_t read = (op.from_rows ? op.from_rows : op.from).extent(0);
  const int64_t written = (op.to_rows ? op.to_rows : op.to).extent(0);
  check.that(read == written, "as many rows must be read as written, but got {} and {}", read,
             written);

  dispatch(queue, op, compute_on_host, launch_kernel);
}

void add_copy_ops(OpList& list) {
  list.add<Copy>(signature_of);
  list.add<Combine>(signature_of);
  list.add<CopyRows>(signature_of);
}

}  // namespace quark::ops
