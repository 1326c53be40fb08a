#include "lang/kernel.h"
#include "ops/activation_kernel.h"
#include "ops/copy/copy.h"
#include "ops/launch.h"

namespace quark::ops {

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
    const F32 value = load_float(element_at(from, from.input(), index));
    store_floats(element_at(to, to.output(), index), {activate(value, activation)});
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
      return start.advanced(row, tensor.stride(0))
          .as(DType::kU8)
          .advanced(item % pieces, kPieceBytes);
    };
    const Argument from = arguments["from"];
    store_values(piece_in(to, to.output(), to_rows),
                 load_values(piece_in(from, from.input(), arguments["from_rows"]), U32::kType, 4));
  });
}

}  // namespace

void detail::launch_kernel(Queue& queue, const Copy& op) {
  launch(queue, "copy", copy_kernel, op.activation, {{"from", op.from}, {"to", op.to}});
}

void detail::launch_kernel(Queue& queue, const CopyRows& op) {
  launch(queue, "copy_rows", copy_rows_kernel, NoOptions{},
         {{"from", op.from}, {"from_rows", op.from_rows}, {"to", op.to}, {"to_rows", op.to_rows}});
}

}  // namespace quark::ops
