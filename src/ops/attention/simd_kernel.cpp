#include "lang/kernel.h"
#include "lang/simd_matrix.h"
#include "lang/staged_tile.h"
#include "ops/attention/kernels.h"
#include "ops/sequence_attention/softmax.h"
#include "quark/lang/control.h"
#include "quark/lang/math.h"
#include "tuning/search_space.h"

namespace quark::ops::attention {

using namespace kernels;
using namespace lang;

namespace {

constexpr int kWarpRows = 16;

struct Options {
  Problem problem;
  int warps = 4;
  int tile_keys = 32;

  bool operator==(const Options&) const = default;

  int row_tiles() const { return ceil_div(problem.rows(), warps * kWarpRows); }

  /// Counts the work on the busiest core. The weights are not fitted to any Mac.
  double estimated_cost(const ir::Target& target) const {
    return target.waves(row_tiles() * problem.key_heads * problem.worlds, 1) * (warps + 1.0) *
           round_up(problem.tokens, tile_keys);
  }
};

/// The weights stay in f32, so the denominators are their plain sums.
void simd_kernel(const Arguments& arguments, const Options& options) {
  const Problem& problem = options.problem;
  const int size = problem.head_size;
  set_grid({options.row_tiles(), problem.worlds, problem.key_heads}, options.warps * ir::kWarpSize);
  const Block block(arguments, problem, options.tile_keys);
  const I32 row = (block_index(0) * options.warps + warp_index()) * kWarpRows;

  StagedTile keys(problem.keys, options.tile_keys, size);
  StagedTile values(problem.values, options.tile_keys, size);
  const auto fetch = [&](I32 tile) {
    keys.fetch(block.page_of("keys", tile), block.first_key_of(tile), 0);
    values.fetch(block.page_of("values", tile), block.first_key_of(tile), 0);
  };

  std::vector<Tile> queries;
  for (int first = 0; first < size; first += kSimdDepth)
    queries.push_back(load_simd_left(block.queries(), {row, first, kWarpRows, kSimdDepth}));
  sequence::RunningSoftmax softmax(problem.log2_scale, kWarpRows);
  const auto weigh = [&](I32 tile) {
    Tile scores = Tile::zeros({row, 0, kWarpRows, options.tile_keys});
    for (int first = 0; first < size; first += kSimdDepth) {
      multiply_add(scores, queries[first / kSimdDepth],
                   load_simd_right(keys.matrix(), {0, first, options.tile_keys, kSimdDepth}));
    }
    if (problem.keeps_maximum) {
      return softmax.weigh(scores, [&](const Tile& all) {
        return block.within_page(all * select(block.has_page(tile), F32(1), kNan),
                                 block.first_key_of(tile), -kInfinity);
      });
    }
    return block.within_page(map(scores * problem.log2_scale, [](F32 x) { return exp2(x); }),
                             block.first_key_of(tile));
  };

  Tile sum = Tile::zeros({row, 0, kWarpRows, size});
  Tile totals = Tile::zeros({row, 0, kWarpRows, kFragmentSize});
  fetch(0);
  for_range(0, block.tile_count(), carry(sum, totals, keys, values, softmax), [&](I32 tile) {
    keys.publish();
    values.publish();
    sync_block();
    fetch(tile + 1);
    const Tile weights = weigh(tile);
    if (problem.keeps_maximum) {
      sum = softmax.rescaled(sum);
      totals = softmax.rescaled(totals);
    }
    for (int key = 0; key < options.tile_keys; key += kFragmentSize) {
      const Tile part = weights.column_range(key, kFragmentSize);
      multiply_add(sum, part, load(values.matrix(), {key, 0, kFragmentSize, size}));
      totals = totals + part;
    }
    sync_block();
  });
  block.finish(sum, row_sum(totals));
}

}  // namespace

void launch_simd_kernel(Queue& queue, const Problem& problem, NamedTensors tensors) {
  Options options{.problem = problem};
  const tuning::SearchSpace space{
      problem.name(),
      {{"warps", &options.warps, {2, 4, 8}}, {"tile_keys", &options.tile_keys, {32, 16}}},
      [] { return true; },
      [&] { return options.estimated_cost(target_of(queue)); }};
  space.choose();
  launch(queue, "attention_simd", simd_kernel, options, tensors, problem.summary());
}

}  // namespace quark::ops::attention
