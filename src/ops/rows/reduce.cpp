#include "ops/rows/reduce.h"

#include <bit>

#include "ops/define.h"

namespace quark::ops {
namespace {

Signature signature_of(const ColumnTotals& op) {
  return {"column_totals",
          {{"x", op.x, "[M, N]"}, {"out", op.out, "out [1, N]"}, {"only_finite", op.only_finite}}};
}

constexpr int kInFlight = 16;

/// Each warp takes every so-manyth row of 32 columns.
void column_totals_kernel(const Arguments& arguments, const int& warps) {
  const bool only_finite = arguments.option<bool>("only_finite");
  const Argument x = arguments["x"];
  const Extent rows = x.size(0);
  set_grid({ceil_div(x.extent(1), ir::kWarpSize), 1, 1}, warps * ir::kWarpSize);
  let_next_kernel_start();
  wait_for_previous_kernel();

  const I32 column = block_index() * ir::kWarpSize + lane_index();
  Elements sums(4, F32(0));
  for_range(0, divide_up(rows, warps * kInFlight), carry(sums), [&](I32 round) {
    for (int i = 0; i < kInFlight; ++i) {
      const I32 row = (round * kInFlight + i) * warps + warp_index();
      const F32 term = load_float(x.input().advanced(row, x.stride(0)) + column,
                                  (row < rows) & (column < x.extent(1)));
      sums[i % 4] = sums[i % 4] + (only_finite ? select(is_finite(term), term, 0) : term);
    }
  });
  const Pointer of_warps = shared_buffer(DType::kF32, warps * ir::kWarpSize);
  store_floats(of_warps + thread_index(), {sum_of(sums)});
  sync_block();
  if_then((thread_index() < ir::kWarpSize) & (column < x.extent(1)), [&] {
    Elements parts;
    for (int warp = 0; warp < warps; ++warp)
      parts.push_back(load_float(of_warps + (warp * ir::kWarpSize + lane_index())));
    store_floats(arguments["out"].output() + column, {sum_of(parts)});
  });
}

void compute_on_host(const ColumnTotals& op) {
  host::ColumnSums sums(op.x.extent(1));
  for (int64_t row = 0; row < op.x.extent(0); ++row) {
    const host::Row terms = host::row_of(op.x, row, op.x.extent(0));
    sums.add(op.only_finite ? terms.apply([](float x) { return std::isfinite(x) ? x : 0; })
                            : terms);
  }
  sums.store(op.out);
}

void launch_kernel(Queue& queue, const ColumnTotals& op) {
  const auto warps = std::clamp<int64_t>(ceil_div(op.x.extent(0), kInFlight), 1, 16);
  launch(queue, signature_of(op), column_totals_kernel,
         static_cast<int>(std::bit_ceil(static_cast<uint64_t>(warps))));
}

void row_peaks_kernel(const Arguments& arguments, const RowLayout& layout) {
  const bool only_finite = arguments.option<bool>("only_finite");
  const Argument x = arguments["x"];
  const auto largest = [](const Elements& own, int lanes) {
    return Elements(1, max_over_lanes(own[0], lanes));
  };
  RowKernel kernel(layout, {x});
  kernel.for_each_row([&](I32) {
    F32 peak = 0;
    kernel.sweep(carry(peak), [&](const RowPart& part) {
      for (const F32 value : part.load(x))
        peak = max(peak, select(is_finite(value), abs(value), only_finite ? 0 : kInfinity));
    });
    peak = kernel.reduce(Elements(1, peak), {largest, {0}})[0];
    kernel.store_for_row(
        arguments["out"],
        select(is_finite(peak), max(peak / arguments.scalar("divisor"), kSmallestScale), kNan));
  });
}

void compute_on_host(const PeakScales& op) {
  host::for_each_row(op.x, [&](int64_t row) {
    float peak = 0;
    for (const float value : host::row_of(op.x, row, op.x.extent(0)))
      peak = std::max(peak, std::isfinite(value) ? std::abs(value)
                            : op.only_finite     ? 0
                                                 : kInfinity);
    host::element_of<float>(op.out, row) =
        std::isfinite(peak) ? std::max(peak / op.divisor, kSmallestScale) : kNan;
  });
}

void launch_kernel(Queue& queue, const PeakScales& op) {
  RowProblem problem("row_peaks", {op.x}, {});
  problem.rereads = false;
  launch(queue,
         {"row_peaks",
          {{"x", op.x, "[M, N]"},
           {"divisor", op.divisor},
           {"out", op.out, "[M]"},
           {"only_finite", op.only_finite}}},
         row_peaks_kernel, RowLayout::choose(problem, target_of(queue)));
}

}  // namespace

void run(Queue& queue, const ColumnTotals& op) {
  if (Validator(queue, signature_of(op)).has_work())
    dispatch(queue, op, compute_on_host, launch_kernel);
}

void add_column_totals(OpList& list) { list.add<ColumnTotals>(signature_of); }

void run(Queue& queue, const PeakScales& op) {
  const int64_t rows = op.x.extent(0);
  const auto clear = [&](const Tensor& row) {
    run(queue, ColumnTotals{queue.scratch(DType::kF32, {0, row.extent(1)}), row});
  };
  if (op.x.element_count() == 0) return clear(op.out.reshape({1, op.out.extent(0)}));
  if (op.out.extent(0) == rows) return dispatch(queue, op, compute_on_host, launch_kernel);
  // A width is static, so padding lets many row counts share the second kernel.
  const auto padded = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(rows)));
  const Tensor of_rows = queue.scratch(DType::kF32, {1, padded});
  if (padded > rows) clear(of_rows);
  run(queue, PeakScales{op.x, op.divisor, of_rows.select(0, 0).slice(0, 0, rows), op.only_finite});
  run(queue, PeakScales{of_rows, 1, op.out});
}

}  // namespace quark::ops
