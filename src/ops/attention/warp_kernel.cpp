#include <algorithm>

#include "lang/async_pipeline.h"
#include "lang/kernel.h"
#include "lang/sync.h"
#include "lang/warp_matrix.h"
#include "ops/attention/kernels.h"
#include "ops/search_space.h"

namespace quark::ops::attention {

using namespace lang;

namespace {

struct Options {
  Problem problem;
  int warps = 4;
  int warp_rows = 16;
  int tile_keys = 64;
  int stages = 3;

  bool operator==(const Options&) const = default;

  int row_tiles() const { return ceil_div(problem.rows(), warps * warp_rows); }
  int blocks() const { return row_tiles() * problem.key_heads * problem.worlds; }

  bool suits(const ir::Target& target) const {
    const int registers = warp_rows * (3 * problem.head_size / 2 + tile_keys) / ir::kWarpSize;
    return registers <= 160 &&
           stages * tile_keys * problem.head_size * 4 <= target.max_shared_bytes;
  }

  /// Taller warps and blocks read the keys less often, which pays while they still fill the card.
  double estimated_cost(const ir::Target& target) const {
    const int turns = ceil_div(blocks(), target.multiprocessors);
    const double for_each_key =
        std::max(warps, 4) * (warp_rows + 8.0) + 16 + 1024.0 / tile_keys / (stages - 1);
    return turns * round_up(problem.tokens, tile_keys) * for_each_key;
  }
};

void warp_kernel(const Arguments& arguments, const Options& options) {
  const auto& [problem, warps, warp_rows, tile_keys, stages] = options;
  const int size = problem.head_size;
  const DType half = arguments["keys"].dtype;
  set_geometry({.blocks = {options.row_tiles(), problem.worlds, problem.key_heads},
                .threads = warps * ir::kWarpSize});
  const SharedTile keys = SharedTile::allocate(half, tile_keys, size, stages);
  const SharedTile values = SharedTile::allocate(half, tile_keys, size, stages);
  const Block block(arguments, problem, tile_keys);
  let_next_kernel_start();
  wait_for_previous_kernel();

  const I32 row = (block_index(0) * warps + warp_index()) * warp_rows;
  const PackedTile queries = load_packed(block.queries(), {row, 0, warp_rows, size});
  Tile sum = Tile::zeros({row, 0, warp_rows, size});
  Tile totals = Tile::zeros({row, 0, warp_rows, kFragmentSize});
  const PackedTile ones = pack(Tile({0, 0, kFragmentSize, kMmaDepth}, 1), half);

  const auto fill = [&](I32 tile, I32 stage) {
    const auto fetch = [&](const SharedTile& to, const Argument& cache) {
      const Pointer slab = cache.input().advanced(block.slab_of(tile), cache.stride(1));
      const Matrix page{cache.extent(2), size, [&](I32 key) { return slab + key * size; }};
      start_copy(to.stage(stage), gather_from(page), block.first_key_of(tile), 0);
    };
    fetch(keys, arguments["keys"]);
    fetch(values, arguments["values"]);
  };
  const auto attend = [&](I32 tile, I32 stage) {
    Tile scores = Tile::zeros({row, 0, options.warp_rows, options.tile_keys});
    for (int k = 0; k < size; k += kMmaDepth) {
      multiply_add(scores, queries.column_range(k, kMmaDepth), load_right(keys.stage(stage), k));
    }
    const Tile weights = block.weights(scores, tile);
    for (int k = 0; k < options.tile_keys; k += kMmaDepth) {
      const PackedTile rounded = pack(weights.column_range(k, kMmaDepth), half);
      multiply_add(sum, rounded, load_right_transposed(values.stage(stage), k));
      multiply_add(totals, rounded, ones);
    }
  };
  pipelined_loop(block.tile_count(), stages, carry(sum, totals), fill, attend);
  block.finish(sum, totals);
}

}  // namespace

void launch_warp_kernel(Queue& queue, const Problem& problem, NamedTensors tensors) {
  const ir::Target& target = target_of(queue);
  Options options{.problem = problem};
  const SearchSpace space{problem.name(),
                          {{"warps", &options.warps, {2, 4, 8}},
                           {"warp_rows", &options.warp_rows, {16, 32}},
                           {"tile_keys", &options.tile_keys, {32, 64, 128}},
                           {"stages", &options.stages, {2, 3, 4}}},
                          [&] { return options.suits(target); },
                          [&] { return options.estimated_cost(target); }};
  space.choose();
  launch(queue, "attention_mma", warp_kernel, options, tensors, problem.summary());
}

}  // namespace quark::ops::attention
