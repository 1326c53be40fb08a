#include "ops/copy/copy.h"

#include <algorithm>

#include "kernels/rows/elements.h"
#include "lang/gather.h"
#include "lang/kernel.h"
#include "ops/activation_kernel.h"
#include "ops/define.h"

namespace quark::ops {

using namespace kernels;
using namespace lang;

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
  if (element_count(shape) <= 1 << 30)
    return dispatch(queue, op, detail::compute_on_host, launch_kernel);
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

  dispatch(queue, op, detail::compute_on_host, launch_kernel);
}

void add_copy_ops(OpList& list) {
  list.add<Copy>(signature_of);
  list.add<Combine>(signature_of);
  list.add<CopyRows>(signature_of);
}

}  // namespace quark::ops
