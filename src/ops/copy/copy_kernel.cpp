#include "kernels/rows/elements.h"
#include "lang/gather.h"
#include "lang/kernel.h"
#include "ops/activation_kernel.h"
#include "ops/copy/copy.h"
#include "ops/launch.h"
#include "quark/lang/math.h"

namespace quark::ops {

using namespace kernels;
using namespace lang;

namespace {

Pointer element_at(const Argument& tensor, Pointer start, I32 index) {
  for (int axis = static_cast<int>(tensor.shape.size()) - 1; axis >= 0; --axis) {
    start = start.advanced(index % tensor.extent(axis), tensor.stride(axis));
    index = index / tensor.extent(axis);
  }
  return start;
}

void copy_kernel(const Arguments& arguments, const Activation& activation) {
  const Argument from = arguments["from"];
  const Argument to = arguments["to"];
  for_each_item(element_count(to.shape), [&](I32 index) {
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

void combine_kernel(const Arguments& arguments, const Operator& op) {
  const Argument out = arguments["out"];
  for_each_item(element_count(out.shape), [&](I32 index) {
    const auto operand = [&](const Argument& x) {
      return load_float(element_at(x, x.input(), index));
    };
    const F32 a = operand(arguments["a"]);
    store_floats(element_at(out, out.output(), index), {apply(op, a, operand(arguments["b"]))});
  });
}

void copy_rows_kernel(const Arguments& arguments, const NoOptions& /*options*/) {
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

}  // namespace

void detail::launch_kernel(Queue& queue, const Copy& op) {
  launch(queue, "copy", copy_kernel, op.activation, {{"from", op.from}, {"to", op.to}});
}

void detail::launch_kernel(Queue& queue, const Combine& op) {
  launch(queue, "combine", combine_kernel, op.op, {{"a", op.a}, {"b", op.b}, {"out", op.out}});
}

void detail::launch_kernel(Queue& queue, const CopyRows& op) {
  launch(queue, "copy_rows", copy_rows_kernel, NoOptions{},
         {{"from", op.from}, {"from_rows", op.from_rows}, {"to", op.to}, {"to_rows", op.to_rows}});
}

}  // namespace quark::ops
