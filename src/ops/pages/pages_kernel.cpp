#include "kernels/rows/elements.h"
#include "lang/kernel.h"
#include "lang/matrix.h"
#include "lang/sync.h"
#include "ops/launch.h"
#include "ops/pages/pages.h"
#include "quark/lang/control.h"

namespace quark::ops {

using namespace kernels;
using namespace lang;

namespace {

constexpr int kWarps = 4;
constexpr int kWarpRows = 16;
constexpr int kRun = 16;

/// Rows are counted through a page's heads in turn.
void convert_rows(const Argument& from, const Argument& to, I32 page, I32 first_row) {
  const int tokens = from.extent(2);
  const int size = from.extent(3);
  const int rows = from.extent(1) * tokens;
  const Pointer source = from.input().advanced(page, from.stride(0));
  const Pointer target = to.output().advanced(page, to.stride(0));
  if (to.stride(3) != 1) {
    const Matrix matrix{rows, size, [&](I32 row) { return source + row * size; }};
    store_transposed(target.advanced(first_row / tokens, to.stride(1)) + first_row % tokens, tokens,
                     load(matrix, {first_row, 0, kWarpRows, size}), first_row < rows);
    return;
  }
  for (int offset = 0; offset < kWarpRows * size; offset += ir::kWarpSize * kRun) {
    const I32 first = first_row * size + lane_index() * kRun + offset;
    const Bool exists = first < rows * size;
    store_floats(target + first, load_floats(source + first, kRun, exists), exists);
  }
}

void convert_pages_kernel(const Arguments& arguments, const NoOptions& /*options*/) {
  const Argument from = arguments["from"];
  const Argument segments = arguments["segments"];
  set_geometry({.blocks = {ceil_div(from.extent(1) * from.extent(2), kWarps * kWarpRows),
                           segments.extent(1) - 1, segments.extent(0)},
                .threads = kWarps * ir::kWarpSize});
  wait_for_previous_kernel();
  const Pointer row = segments.input().advanced(block_index(2), segments.stride(0));
  const I32 page = load_int(row + (block_index(1) + 1));
  if_then((block_index(1) < load_int(row)) & is_index(page, from.extent(0)), [&] {
    convert_rows(from, arguments["to"], page, (block_index(0) * kWarps + warp_index()) * kWarpRows);
  });
}

}  // namespace

void detail::launch_kernel(Queue& queue, const ConvertPages& op) {
  launch(queue, "convert_pages", convert_pages_kernel, NoOptions{},
         {{"from", op.from}, {"segments", op.segments}, {"to", op.to}});
}

}  // namespace quark::ops
