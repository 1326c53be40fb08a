#include "kernels/rows/layout.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "core/check.h"
#include "ir/ops.h"
#include "tuning/search_space.h"

namespace quark::kernels {
namespace {

constexpr int kLongestRun = 8;
constexpr int kSmallTeamsThreads = 128;  // Teams within a warp share a block of so many.
/// A card starts about one block in a nanosecond, so this many must not each be a small one.
constexpr int kManyRows = 4096;
constexpr int kMostUnrolledRuns = 16;
constexpr int kMostHeldNumbers = 64;
constexpr int64_t kFarBeyondCache = 256 << 20;
constexpr int kRegisterFile = 65536;
/// What the driver takes for each block, and the exchanges of a team.
constexpr int kOtherSharedBytes = 2560;

int longest_run_in(const Tensor& matrix) {
  const int size = size_of(matrix.dtype());
  const uint64_t starts = reinterpret_cast<uintptr_t>(matrix.address()) |
                          (matrix.extent(0) > 1 ? matrix.stride(0) * size : 0);
  int run = kLongestRun;
  while (matrix.extent(1) % run != 0 || starts % std::min(run * size, kChunkBytes) != 0) run /= 2;
  return run;
}

/// With no more threads than the row needs.
RowLayout spread(const RowProblem& problem, int most_threads, int blocks) {
  const int in_block = ceil_div(problem.columns / problem.run, blocks);
  const int runs = ceil_div(in_block, most_threads);
  const int needed = ceil_div(in_block, runs);
  const bool fills_warps = needed > ir::kWarpSize || blocks > 1;
  return {.run = problem.run,
          .runs = runs,
          .threads = fills_warps ? round_up(needed, ir::kWarpSize)
                                 : static_cast<int>(std::bit_ceil(static_cast<unsigned>(needed))),
          .blocks = blocks};
}

struct Knobs {
  int threads = 256;
  int blocks = 1;
  int turns = 1;
  int stages = 0;
};

/// A layout, and what it takes of a multiprocessor.
class Candidate {
 public:
  Candidate(const Knobs& knobs, const RowProblem& problem, const ir::Target& target)
      : knobs_(knobs),
        problem_(problem),
        target_(target),
        layout_(spread(problem, knobs.threads, knobs.blocks)) {
    layout_.is_cluster = knobs.blocks > 1;
    layout_.turns = knobs.turns;
    layout_.stages = knobs.stages;
    const bool fits_registers =
        numbers() * (problem.row_inputs + problem.column_sums) <= kMostHeldNumbers;
    layout_.is_unrolled = layout_.runs <= kMostUnrolledRuns && (knobs.stages > 0 || fits_registers);
    layout_.holds_column_sums =
        layout_.is_unrolled && numbers() * problem.column_sums <= kMostHeldNumbers;
    // Hopper's memory is 2 or 3% faster if output that cannot stay in the cache leaves it soon.
    layout_.retains_input =
        knobs.stages > 0 && target.architecture->sm == 90 && problem.row_inputs == 1 &&
        int64_t{problem.rows} * problem.columns * problem.row_bytes >= kFarBeyondCache;
    // The last two are the least that any card allows.
    layout_.resident = std::min({kRegisterFile / (registers() * layout_.block_threads()),
                                 (target.max_shared_bytes + 1024) / shared_bytes(),
                                 1536 / layout_.block_threads(), 16});
  }

  const RowLayout& layout() const { return layout_; }

  bool is_valid() const {
    const int row_runs = problem_.columns / problem_.run;
    const bool can_keep = problem_.rereads && problem_.row_bytes > 0 && layout_.is_unrolled &&
                          target_.has(ir::Capability::kMmaSync);
    return layout_.resident > 0 && (knobs_.stages == 0 || can_keep) &&
           knobs_.stages <= knobs_.turns && knobs_.turns < 2 * problem_.rows &&
           knobs_.threads * knobs_.blocks < 2 * std::max(row_runs, 8) &&
           (knobs_.blocks == 1 || knobs_.threads >= ir::kWarpSize);
  }

  /// Penalties, which rank layouts as an H100 and an H200 time them.
  double cost() const {
    const bool keeps_rows = layout_.stages > 0 || (layout_.is_unrolled && layout_.runs <= 2);
    const bool lacks_sums = problem_.column_sums > 0 && !layout_.holds_column_sums;
    const double rereading = !problem_.rereads      ? 0
                             : !layout_.is_unrolled ? 2
                             : keeps_rows           ? 0
                                                    : 0.15;
    return rereading + (lacks_sums ? 1 : 0) + cost_of_shape() + cost_of_turns() +
           cost_of_idle_memory();
  }

 private:
  double waves() const {
    const int teams = ceil_div(problem_.rows, layout_.turns);
    return 1.0 * ceil_div(teams, layout_.teams_per_block()) * layout_.blocks /
           (layout_.resident * target_.multiprocessors);
  }

  double cost_of_shape() const {
    const bool is_few = problem_.rows < target_.multiprocessors;
    const double best_runs = is_few ? 1 : problem_.rereads && problem_.column_sums == 0 ? 2 : 4;
    // A row that is not kept gains nothing from a cluster, unless that fills the card.
    const double for_cluster = problem_.rereads || is_few ? 0.04 : 0.2;
    const bool is_coarse =
        !problem_.rereads && layout_.threads > 256 && problem_.rows >= 4 * target_.multiprocessors;
    const bool is_fine = layout_.block_threads() < kSmallTeamsThreads && waves() > 2;
    // Rows that are not staged come from L2 after the reduction, a few runs at a time.
    const bool waits = problem_.other_inputs > 0 && layout_.turns == 1 && layout_.runs > 2;
    return (waits ? 16.0 * layout_.runs / layout_.threads : 0) +
           0.1 * std::abs(std::log2(layout_.runs / best_runs)) +
           for_cluster * std::log2(layout_.blocks) + (layout_.threads > 512 ? 0.11 : 0) +
           (is_coarse || is_fine ? 0.3 : 0) + (layout_.stages == 0 ? 0.01 : 0.002 * layout_.stages);
  }

  /// Teams that stay fall out of step, which costs memory a few percent. But each writes its column
  /// sums once, and a second turn finds the common rows at hand, which tells in a short kernel.
  double cost_of_turns() const {
    if (problem_.column_sums > 0)
      return 8.0 / layout_.turns + std::max(0.0, -std::log2(2 * waves()));
    const bool is_short = problem_.rows >= 8 * target_.multiprocessors &&
                          int64_t{problem_.rows} * problem_.columns < (32 << 20);
    const bool wants_two = is_short && problem_.common_bytes > 0 && layout_.stages > 0;
    return wants_two && layout_.turns == 2 ? -0.05 : 0.2 * std::log2(layout_.turns);
  }

  /// Memory idles while blocks reduce, unless others have enough on its way.
  double cost_of_idle_memory() const {
    if (!problem_.rereads) return 0;
    const bool overlaps = layout_.resident > 1 && !layout_.is_cluster && problem_.column_sums == 0;
    const double in_flight = 2.0 * numbers() * problem_.row_inputs * layout_.block_threads() *
                             layout_.resident * std::max(layout_.stages, 1);
    return waves() < 0.25 ? 0
                          : 0.4 * std::max(0.0, std::log2((overlaps ? 40e3 : 96e3) / in_flight));
  }

  /// Of one input, that a thread meets in a row.
  int numbers() const { return layout_.runs * layout_.run; }

  int registers() const {
    const int in_batch = std::min(layout_.runs, layout_.batch()) * layout_.run;
    const bool holds_rows = layout_.is_unrolled && layout_.stages == 0 && problem_.rereads;
    const int inputs = problem_.row_inputs * (holds_rows ? numbers() : in_batch) +
                       problem_.other_inputs * in_batch / 2;
    const int sums = problem_.column_sums * (layout_.holds_column_sums ? numbers() : in_batch);
    return round_up(24 + inputs + sums, 8);
  }

  int shared_bytes() const {
    if (layout_.stages == 0) return kOtherSharedBytes;
    const int for_column =
        layout_.stages * problem_.row_bytes + (layout_.turns > 1 ? problem_.common_bytes : 0);
    return std::min(numbers(), 1024) * layout_.block_threads() * for_column + kOtherSharedBytes;
  }

  Knobs knobs_;
  const RowProblem& problem_;
  const ir::Target& target_;
  RowLayout layout_;
};

int extent_of(const Tensor& matrix, int axis) {
  require(std::in_range<int>(matrix.extent(axis)), "kernels index with 32 bits, but got {}",
          to_string(matrix));
  return static_cast<int>(matrix.extent(axis));
}

}  // namespace

RowProblem::RowProblem(std::string_view name, const std::vector<Tensor>& inputs,
                       const std::vector<Tensor>& outputs)
    : op(name),
      rows(extent_of(inputs.front(), 0)),
      columns(extent_of(inputs.front(), 1)),
      run(kChunkBytes / std::max(2, size_of(inputs.front().dtype()))) {
  require(columns > 0, "{}: rows must have columns", name);
  for (const auto* tensors : {&inputs, &outputs}) {
    for (const Tensor& tensor : *tensors)
      run = tensor ? std::min(run, longest_run_in(tensor)) : run;
  }
  for (const Tensor& input : inputs) {
    if (!input) continue;
    const int bytes = is_whole_chunks(input.dtype(), run) ? size_of(input.dtype()) : 0;
    if (input.extent(0) == rows) {
      ++row_inputs;
      row_bytes += bytes;
    } else {
      ++other_inputs;
      common_bytes += input.extent(0) == 1 ? bytes : 0;
    }
  }
}

int RowLayout::teams_per_block() const {
  return threads <= ir::kWarpSize && blocks == 1 ? kSmallTeamsThreads / threads : 1;
}

RowLayout RowLayout::choose(const RowProblem& problem, const ir::Target& target) {
  Knobs knobs;
  const auto candidate = [&] { return Candidate(knobs, problem, target); };
  const tuning::SearchSpace space{
      fmt::format("{} {}x{} {}+{} by {}", problem.op, problem.rows, problem.columns,
                  problem.row_bytes, problem.common_bytes, problem.run),
      {{"threads", &knobs.threads, {8, 16, 32, 64, 128, 256, 512, 1024}},
       {"blocks", &knobs.blocks,
        target.has(ir::Capability::kClusters) ? std::vector{1, 2, 4, 8} : std::vector{1}},
       {"turns", &knobs.turns, {1, 2, 4, 8, 16, 32, 64}},
       {"stages", &knobs.stages, {0, 1, 2, 3}}},
      [&] { return candidate().is_valid(); },
      [&] { return candidate().cost(); }};
  space.choose();
  return candidate().layout();
}

RowLayout RowLayout::elementwise(const RowProblem& problem) {
  constexpr int kThreads = 256;
  const int loaded = problem.run * problem.row_inputs;
  const int runs = loaded < kLongestRun ? 4 : loaded < 4 * kLongestRun ? 2 : 1;
  const int row_runs = problem.columns / problem.run;
  if (row_runs <= 2 * runs * ir::kWarpSize && problem.rows >= kManyRows)
    return spread(problem, ir::kWarpSize, 1);
  return spread(problem, std::min(kThreads, ceil_div(row_runs, runs)),
                ceil_div(row_runs, kThreads * runs));
}

RowLayout RowLayout::within_block(const RowProblem& problem) {
  constexpr int kMostThreads = 512;
  const int wanted = round_up(ceil_div(problem.columns / problem.run, 4), ir::kWarpSize);
  RowLayout layout = spread(problem, std::min(kMostThreads, wanted), 1);
  layout.threads = std::max(layout.threads, ir::kWarpSize);
  layout.is_unrolled = layout.runs * layout.run <= kMostHeldNumbers;
  return layout;
}

}  // namespace quark::kernels
