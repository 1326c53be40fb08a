// Which `MmaSyncLoop` a problem gets.
#include <algorithm>

#include "kernels/gemm/mma_sync_loop.h"
#include "kernels/warp_rates.h"
#include "tuning/search_space.h"

namespace quark::kernels {
namespace {

bool suits(const MmaSyncLoop& loop, const GemmProblem& problem, const ir::Target& target) {
  const lang::WarpTeams teams = loop.warp_teams();
  const int least_columns = std::max(16, problem.epilogue_columns);
  const bool has_warp_tile = teams.rows >= 16 && teams.rows <= 64 &&
                             teams.columns >= least_columns &&
                             teams.columns <= std::max(64, least_columns);
  return has_warp_tile && (problem.group_rows == 0 || loop.tile_rows == problem.group_rows) &&
         teams.warps() >= 4 && teams.warps() <= 8 && loop.registers() <= kMostRegisters &&
         teams.rows * (teams.columns + problem.epilogue_columns) <= 64 * 128 &&
         loop.tile_columns < 2 * std::max(problem.n, 16) + problem.epilogue_columns &&
         loop.stages <= problem.iterations() + 1 && loop.shared_bytes() <= target.max_shared_bytes;
}

/// In cycles, roughly.
double estimated_cost(const MmaSyncLoop& loop, const GemmProblem& problem,
                      const ir::Target& target) {
  const WarpRates rates(target);
  const int warps = loop.warp_teams().warps();
  const int blocks = ceil_div(problem.m, loop.tile_rows) * ceil_div(problem.n, loop.tile_columns);
  const int turns = ceil_div(blocks, target.multiprocessors);
  const int resident =
      std::min(turns, rates.resident(loop.shared_bytes(), warps, loop.registers() + 24));
  const double area = loop.tile_rows * loop.tile_columns;
  const double fetched = loop.stage_rows() * kIterationBytes;
  const double read =
      (loop.tile_rows * loop.column_warps + loop.tile_columns * loop.row_warps) * kIterationBytes;

  const double iteration =
      overlapped(
          {area / 32 * rates.mma_cycles(!loop.has_runs), WarpRates::shared_cycles(fetched + read),
           rates.fetch_cycles(fetched), kMemoryLatency / (loop.stages - 1) / resident},
          4) +
      warps * 8.0 / resident;
  const double finishing =
      area / warps + WarpRates::shared_cycles(2.0 * loop.warp_teams().shared_bytes());
  return turns * (iteration * problem.iterations() + (kMemoryLatency + finishing) / resident);
}

/// Experts read each weight about once, so memory bounds them. It likes narrow tiles, for an even
/// end, and two or three small blocks on a multiprocessor, so that one is always fetching.
double streaming_cost(const MmaSyncLoop& loop, const ir::Target& target) {
  const auto distance = [](double a, double b) { return std::abs(std::log2(a / b)); };
  const lang::WarpTeams teams = loop.warp_teams();
  return distance(loop.tile_columns, 2 * loop.tile_rows) +
         distance(loop.shared_bytes(), target.max_shared_bytes / 2.75) +
         0.1 * (teams.warps() + teams.teams) + 0.01 * distance(teams.rows, teams.columns / 2.0);
}

}  // namespace

int MmaSyncLoop::registers() const {
  const lang::WarpTeams tile = warp_teams();
  const int sums = tile.rows * tile.columns / ir::kWarpSize;
  const int run = has_runs ? sums / size_of(dtype) : 0;
  const int copies = (stage_rows() + (gathers ? 2 * tile_rows : 0)) / 4 / tile.warps();
  return sums + run + (tile.rows + tile.columns) / 2 + copies + 24;
}

MmaSyncLoop MmaSyncLoop::choose(const GemmProblem& problem, const ir::Target& target) {
  MmaSyncLoop loop{
      .dtype = problem.dtype, .has_runs = problem.has_runs(), .gathers = problem.gathers};
  const bool streams = problem.group_rows > 0 && problem.group_rows < 128;
  const tuning::SearchSpace space{problem.name(),
                                  {{"tile_rows", &loop.tile_rows, {32, 64, 128, 256}},
                                   {"tile_columns", &loop.tile_columns, {16, 32, 64, 128, 256}},
                                   {"row_warps", &loop.row_warps, {1, 2, 4, 8}},
                                   {"column_warps", &loop.column_warps, {1, 2, 4}},
                                   {"sliced_k", &loop.sliced_k, {1, 2}},
                                   {"stages", &loop.stages, {2, 3, 4, 6, 8, 12}}},
                                  [&] { return suits(loop, problem, target); },
                                  [&] {
                                    return streams ? streaming_cost(loop, target)
                                                   : estimated_cost(loop, problem, target);
                                  }};
  space.choose();
  return loop;
}

}  // namespace quark::kernels
