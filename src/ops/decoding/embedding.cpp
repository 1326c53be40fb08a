#include "ops/decoding/decoding.h"

namespace quark::ops {
namespace {

void compute_on_host(const Embedding& op) {
  host::for_each_row(op.out, [&](int64_t row) {
    const int32_t index = host::element_of<int32_t>(op.indices, row);
    const int64_t count = op.table.extent(0);
    host::store_row(index >= 0 && index < count ? host::row_of(op.table, index, count)
                                                : host::Row(kNan, op.out.extent(1)),
                    op.out, row);
  });
}

void embedding_kernel(const Arguments& arguments, const RowLayout& layout) {
  const Argument table = arguments["table"];
  const Argument out = arguments["out"];
  RowKernel kernel(layout, {out});
  kernel.for_each_row([&](I32) {
    const I32 index = kernel.load_int_for_row(arguments["indices"]);
    const Bool exists = is_index(index, table.size(0));
    const Pointer start = table.input().advanced(index, table.stride(0));
    kernel.last_sweep([&](const RowPart& part) {
      const Elements values = part.load([&](I32 column) { return start + column; }, exists);
      part.store(out, map(values, [&](F32 value) { return select(exists, value, kNan); }));
    });
  });
}

void launch_kernel(Queue& queue, const Embedding& op) {
  launch(queue, detail::signature_of(op), embedding_kernel,
         RowLayout::elementwise({"embedding", {op.out}, {op.table}}),
         {.work = {.bytes = 2 * bytes_of(op.out)}});
}

}  // namespace

Signature detail::signature_of(const Embedding& op) {
  return {"embedding",
          {{"table", op.table, "[V, N]"},
           {"indices", op.indices, "i32 [M]"},
           {"out", op.out, "out [M, N]"}},
          /*dynamic=*/"M V"};
}

void run(Queue& queue, const Embedding& op) {
  const Validator check(queue, detail::signature_of(op));
  if (!check.has_work()) return;
  check.that(check["V"] > 0, "'table' must have rows, but got {}", to_string(op.table));
  dispatch(queue, op, compute_on_host, launch_kernel);
}

}  // namespace quark::ops
