#include <algorithm>

#include "kernels/warp_rates.h"
#include "lang/async_pipeline.h"
#include "lang/kernel.h"
#include "lang/sync.h"
#include "lang/warp_matrix.h"
#include "lang/warp_teams.h"
#include "ops/attention/e5m2_weights.h"
#include "ops/attention/kernels.h"
#include "quark/lang/math.h"
#include "tuning/search_space.h"

namespace quark::ops::attention {

using namespace kernels;
using namespace lang;

namespace {

/// The keys that a warp takes at once: one slice of fp8 weights, or two of halves.
constexpr int kKeysPerRun = 32;
/// In octaves. It keeps a run's sum within f16, and the least weight above 0.
constexpr float kHalfWeightShift = -10;

/// With no maximum to agree on, the sums over different keys just add. So teams divide each tile.
struct Options {
  Problem problem;
  int row_warps = 4;
  int warp_rows = 16;
  int teams = 1;
  int tile_keys = 64;
  int stages = 3;

  bool operator==(const Options&) const = default;

  /// A warp's sum is the weighted values, and then a fragment whose rows add up to the
  /// denominators.
  WarpTeams warp_teams() const {
    return {teams, row_warps, warp_rows, problem.head_size + kFragmentSize};
  }
  int row_tiles() const { return ceil_div(problem.rows(), row_warps * warp_rows); }
  int key_bytes() const { return tile_keys * problem.head_size * size_of(problem.keys); }
  int value_bytes() const { return tile_keys * problem.head_size * size_of(problem.values); }
  int stage_bytes() const { return key_bytes() + value_bytes(); }
  int shared_bytes() const { return std::max(stages * stage_bytes(), warp_teams().shared_bytes()); }
  int registers() const {
    return warp_rows * (2 * problem.head_size + kKeysPerRun) / ir::kWarpSize + 64;
  }

  bool suits(const ir::Target& target) const {
    const int warps = warp_teams().warps();
    const int own_keys = tile_keys / teams;
    // ptxas interleaves all of a tile's runs, and would spill with more.
    return warps >= 4 && warps <= 8 && own_keys >= kKeysPerRun && own_keys * warp_rows <= 64 * 32 &&
           registers() <= kMostRegisters && shared_bytes() <= target.max_shared_bytes;
  }

  /// In cycles, roughly, with a full cache.
  double estimated_cost(const ir::Target& target) const {
    const WarpRates rates(target);
    const int warps = warp_teams().warps();
    const int turns =
        ceil_div(row_tiles() * problem.key_heads * problem.worlds, target.multiprocessors);
    const int resident = std::min(turns, rates.resident(shared_bytes(), warps, registers()));
    const auto multiplying = [&](int bytes, DType dtype) {
      return row_warps * warp_rows * bytes / 4096.0 *
             rates.mma_cycles(dtype == DType::kBf16 || dtype == DType::kE4m3);
    };
    const double tile =
        overlapped(
            {multiplying(key_bytes(), problem.keys) + multiplying(value_bytes(), problem.values),
             WarpRates::shared_cycles((row_warps + 1.0) * stage_bytes()),
             rates.fetch_cycles(stage_bytes()), kMemoryLatency / (stages - 1) / resident},
            3) *
            (1 + 1.0 / (warps * resident)) +
        150.0 / resident;
    const int tiles = problem.most_pages * ceil_div(problem.tokens, tile_keys);
    return turns * (tile * tiles + WarpRates::shared_cycles(2.0 * warp_teams().shared_bytes()));
  }
};

PackedTile pack_e5m2(const Tile& weights) {
  PackedTile packed(weights.window().rows, weights.window().columns, /*element_bytes=*/1);
  for (int column = 0; column < weights.window().column_fragments(); column += 2) {
    for (int row = 0; row < weights.window().row_fragments(); ++row) {
      const Tile::Neighbours& low = weights.fragment(row, column);
      const Tile::Neighbours& high = weights.fragment(row, column + 1);
      packed.fragment(row, column / 2) = pack_weights(low[0], low[1], high[0], high[1]);
    }
  }
  return packed;
}

/// The right operand that puts the sums of a slice's rows in a fragment's first column.
PackedTile column_of_ones(DType dtype) {
  PackedTile ones(kFragmentSize, slice_columns(dtype), size_of(dtype));
  const F32 one = select(lane_index() < kQuadSize, F32(1), 0);
  ones.fragment(0, 0) = ones.fragment(0, 1) = pack(std::vector(4 / size_of(dtype), one), dtype);
  return ones;
}

class Kernel {
 public:
  Kernel(const Arguments& arguments, const Options& options)
      : options_(options),
        problem_(options.problem),
        block_(arguments, problem_, options.tile_keys),
        teams_(options.warp_teams()),
        pipeline_(options.stages),
        room_(shared_buffer(DType::kU8, options.shared_bytes(), /*alignment=*/128)),
        size_(problem_.head_size) {}

  void run() {
    const I32 row = (block_index(0) * teams_.members + teams_.member()) * teams_.rows;
    let_next_kernel_start();
    wait_for_previous_kernel();
    pipeline_.start([&](int tile) { fetch(tile, tile); });
    const PackedTile queries = load_packed(block_.queries(), {row, 0, teams_.rows, size_});
    Tile sum = Tile::zeros({row, 0, teams_.rows, size_});
    Tile totals = Tile::zeros({row, 0, teams_.rows, kFragmentSize});
    pipeline_.wait();

    const int own_keys = options_.tile_keys / teams_.teams;
    for_range(0, block_.tile_count(), carry(sum, totals, pipeline_), [&](I32 tile) {
      fetch(tile + pipeline_.ahead(), pipeline_.spare());
      for (int offset = 0; offset < own_keys; offset += kKeysPerRun) {
        const I32 key = teams_.team() * own_keys + offset;
        const Tile weights = weigh(queries, row, tile, key);
        if (problem_.values == DType::kBf16) {
          add_directly(sum, totals, weights, values_in(pipeline_.stage()), key);
        } else {
          add_as_run(sum, totals, weights, values_in(pipeline_.stage()), key);
        }
      }
      pipeline_.advance();
    });
    AsyncPipeline::drain();
    teams_.add_up(join_columns(sum, totals), room_, [&](const Tile& share) {
      block_.finish(share.column_range(0, size_),
                    row_sum(share.column_range(size_, kFragmentSize)));
    });
  }

 private:
  SharedTile keys_in(I32 stage) const {
    return {room_.advanced(stage, options_.stage_bytes()).as(problem_.keys), options_.tile_keys,
            size_};
  }

  SharedTile values_in(I32 stage) const {
    const Pointer start = (keys_in(stage).base + options_.tile_keys * size_).as(problem_.values);
    if (problem_.fp8()) return {start, size_, options_.tile_keys};
    return {start, options_.tile_keys, size_};
  }

  /// A lane gets two neighbouring scores in each fragment, but must hold four neighbouring weights
  /// of fp8. So this is the key that goes in each row of a stage.
  static I32 interleaved(I32 row) {
    return row / 16 * 16 + row / 2 % 4 * 4 + row / 8 % 2 * 2 + row % 2;
  }

  void fetch(I32 tile, I32 stage) const {
    const Gather key_page = block_.page_of("keys", tile);
    const Gather value_page = block_.page_of("values", tile);
    const I32 first = block_.first_key_of(tile);
    const Gather keys = [&](I32 row, I32 channel) {
      return key_page(first + (problem_.fp8() ? interleaved(row) : row), channel);
    };
    const Gather values = [&](I32 row, I32 column) {
      return problem_.fp8() ? value_page(first + column, row) : value_page(first + row, column);
    };
    Copies copies;
    copies.add(keys_in(stage), keys, 0, 0);
    copies.add(values_in(stage), values, 0, 0);
    copies.start();
  }

  /// Softmax's numerators, for a run of keys from `key` on in the tile.
  Tile weigh(const PackedTile& queries, I32 row, I32 tile, I32 key) const {
    const int depth = slice_columns(problem_.keys);
    Run scores({row, 0, teams_.rows, kKeysPerRun}, problem_.keys);
    for (int slice = 0; slice < size_ / depth; ++slice) {
      scores.multiply_add(
          queries.column_range(slice * depth, depth),
          load_right(keys_in(pipeline_.stage()).row_range(key, kKeysPerRun), slice));
    }
    const float shift = problem_.values == DType::kF16 ? kHalfWeightShift : 0;
    const Tile weights =
        problem_.fp8()
            ? scores.total(kStepsPerOctave * problem_.log2_scale, kStepsToWeight)
            : map(scores.total(problem_.log2_scale, shift), [](F32 x) { return exp2(x); });
    return block_.within_page(weights, block_.first_key_of(tile) + key);
  }

  /// The denominators add the weights as rounded, so that a dominant key's rounding cancels.
  static void add_directly(Tile& sum, Tile& totals, const Tile& weights, const SharedTile& values,
                           I32 key) {
    constexpr int kDepth = slice_columns(DType::kBf16);
    for (int first = 0; first < kKeysPerRun; first += kDepth) {
      const Tile part = weights.column_range(first, kDepth);
      const PackedTile left = pack(part, DType::kBf16);
      multiply_add(sum, left, load_right_transposed(values, (key + first) / kDepth));

      const Tile rounded = unpack(left, part.window());
      for (int column = 0; column < kDepth; column += kFragmentSize)
        totals = totals + rounded.column_range(column, kFragmentSize);
    }
  }

  /// Sums in f16 or of fp8 would lose a flat row's keys, so each run's stands alone. Their weights
  /// can be coarse, so the denominators are products too, of the weights as rounded.
  void add_as_run(Tile& sum, Tile& totals, const Tile& weights, const SharedTile& values,
                  I32 key) const {
    const DType dtype = problem_.values;
    const int depth = slice_columns(dtype);
    Run numerators(sum.window(), dtype);
    Run denominators(totals.window(), dtype);
    for (int first = 0; first < kKeysPerRun; first += depth) {
      const Tile part = weights.column_range(first, depth);
      const PackedTile left = problem_.fp8() ? pack_e5m2(part) : pack(part, dtype);
      const I32 slice = (key + first) / depth;
      numerators.multiply_add(
          left, problem_.fp8() ? load_right(values, slice) : load_right_transposed(values, slice));
      denominators.multiply_add(left, column_of_ones(dtype));
    }
    sum = sum + numerators.total();
    totals = totals + denominators.total();
  }

  const Options& options_;
  const Problem& problem_;
  Block block_;
  WarpTeams teams_;
  AsyncPipeline pipeline_;
  Pointer room_;  // For the stages, and then for the teams' sums.
  int size_;
};

void warp_kernel(const Arguments& arguments, const Options& options) {
  set_grid({options.row_tiles(), options.problem.worlds, options.problem.key_heads},
           options.warp_teams().warps() * ir::kWarpSize);
  Kernel(arguments, options).run();
}

}  // namespace

void launch_warp_kernel(Queue& queue, const Problem& problem, NamedTensors tensors) {
  const ir::Target& target = target_of(queue);
  Options options{.problem = problem};
  const tuning::SearchSpace space{problem.name(),
                                  {{"row_warps", &options.row_warps, {1, 2, 4, 8}},
                                   {"warp_rows", &options.warp_rows, {16, 32}},
                                   {"teams", &options.teams, {1, 2, 4}},
                                   {"tile_keys", &options.tile_keys, {32, 64, 128, 256}},
                                   {"stages", &options.stages, {2, 3, 4}}},
                                  [&] { return options.suits(target); },
                                  [&] { return options.estimated_cost(target); }};
  space.choose();
  launch(queue, "attention_mma", warp_kernel, options, tensors, problem.summary());
}

}  // namespace quark::ops::attention
