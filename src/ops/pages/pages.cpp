#include "ops/pages/pages.h"

#include "ops/define.h"
#include "quark/ops/copy.h"

namespace quark::ops {
namespace {

Signature signature_of(const ConvertPages& op) {
  return {.op = "convert_pages",
          .fields = {{"from", op.from, "mma aligned [P, Hkv, T, D]"},
                     {"segments", op.segments, "i32 [*, *]"},
                     {"to", op.to, "out mma strided [P, Hkv, T, D]"}},
          .allows_empty = false};
}

void compute_on_host(const ConvertPages& op) {
  const std::unique_ptr<Stream> stream = op.to.device().create_stream();
  for (int64_t world = 0; world < op.segments.extent(0); ++world) {
    const int32_t* const row = op.segments.select(0, world).data<int32_t>();
    require(row[0] < op.segments.extent(1), "convert_pages: a row cannot hold {} pages", row[0]);
    for (int32_t i = 1; i <= row[0]; ++i) {
      run(*stream, Copy{.from = op.from.select(0, row[i]), .to = op.to.select(0, row[i])});
    }
  }
}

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

/// A commit's row and the next frame's list the same pages, and only one block may write each.
Bool is_listed_before(const Argument& segments, I32 row, I32 page) {
  const int columns = segments.extent(1) - 1;
  F32 found = 0;
  for_range(0, (row * columns + (ir::kWarpSize - 1)) / ir::kWarpSize, carry(found), [&](I32 round) {
    const I32 entry = min(round * ir::kWarpSize + lane_index(), row * columns - 1);
    const Pointer other = segments.input().advanced(entry / columns, segments.stride(0));
    const Bool lists =
        (entry % columns < load_int(other)) & (load_int(other + (entry % columns + 1)) == page);
    found = select(lists, 1, found);
  });
  return max_over_lanes(found, ir::kWarpSize) > 0;
}

void convert_pages_kernel(const Arguments& arguments) {
  const Argument from = arguments["from"];
  const Argument segments = arguments["segments"];
  set_geometry({.blocks = {ceil_div(from.extent(1) * from.extent(2), kWarps * kWarpRows),
                           segments.extent(1) - 1, segments.extent(0)},
                .threads = kWarps * ir::kWarpSize});
  wait_for_previous_kernel();
  const Pointer row = segments.input().advanced(block_index(2), segments.stride(0));
  const I32 page = load_int(row + (block_index(1) + 1));
  const Bool is_first = is_listed_before(segments, block_index(2), page) ^ true;
  if_then(is_first & (block_index(1) < load_int(row)) & is_index(page, from.extent(0)), [&] {
    convert_rows(from, arguments["to"], page, (block_index(0) * kWarps + warp_index()) * kWarpRows);
  });
}

void launch_kernel(Queue& queue, const ConvertPages& op) {
  launch(queue, signature_of(op), convert_pages_kernel);
}

}  // namespace

void run(Queue& queue, const ConvertPages& op) {
  const Validator check(queue, signature_of(op));
  check("from").any_float();
  check("to").any_float().pages();
  check.head_size(check["D"]);
  dispatch(queue, op, compute_on_host, launch_kernel);
}

void add_pages_ops(OpList& list) { list.add<ConvertPages>(signature_of); }

}  // namespace quark::ops
