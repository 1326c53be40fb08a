#include <algorithm>

#include "lang/kernel.h"
#include "lang/tensor_pipeline.h"
#include "lang/warpgroup_matrix.h"
#include "ops/attention/kernels.h"
#include "ops/search_space.h"

namespace quark::ops::attention {

using namespace lang;

namespace {

constexpr int kHeadSize = 64;

struct Options {
  Problem problem;
  int warpgroups = 2;
  int tile_keys = 128;
  int splits = 1;  // Blocks that divide the keys. With no maximum to agree on, their sums just add.
  int polynomial_eighths = 2;

  bool operator==(const Options&) const = default;

  Roles roles() const { return {warpgroups, /*donate_registers=*/warpgroups > 1}; }
  int row_tiles() const { return ceil_div(problem.rows(), warpgroups * kWarpgroupRows); }
  int blocks() const { return row_tiles() * splits * problem.key_heads * problem.worlds; }
  /// A share of the result's columns, and the totals.
  int share_registers() const { return (kHeadSize / splits + kFragmentSize) / 2; }

  int stages(const ir::Target& target) const {
    const int inbox =
        ClusterSum::shared_bytes(splits, roles().consumer_threads(), share_registers());
    return TensorPipeline::stages_that_fit(4 * tile_keys * kHeadSize, inbox, 1, target);
  }

  /// In cycles, roughly, with a full cache.
  double estimated_cost(const ir::Target& target) const {
    constexpr double kPages = 16;
    const double steps = kPages * ceil_div(problem.tokens, tile_keys) / splits;
    const double step = tile_keys * (warpgroups == 1 ? 9.0 : 15.0) + 200;
    const double tuning = 1 + 0.01 * std::abs(polynomial_eighths - 2);
    return target.waves(blocks(), splits) * tuning * (steps * step + (splits > 1 ? 5000 : 3000));
  }
};

class Kernel {
 public:
  Kernel(const Arguments& arguments, const Options& options)
      : arguments_(arguments),
        options_(options),
        block_(arguments, options.problem, options.tile_keys),
        split_{options.splits, 1},
        keys_(allocate_stages()),
        values_(allocate_stages()),
        pipeline_(options.stages(target()), options.roles(), {}),
        exchange_(split_, options.roles().consumer_threads(), options.share_registers()) {
    publish_mbarriers();
    let_next_kernel_start();
    if (options.problem.fresh_pages <= 0) wait_for_previous_kernel();
    first_tile_ = block_.tile_count() * split_.index() / split_.size;
    steps_ = block_.tile_count() * (split_.index() + 1) / split_.size - first_tile_;
  }

  void produce() const {
    const MappedTensor keys = mapped(arguments_["keys"]);
    const MappedTensor values = mapped(arguments_["values"]);
    for_range(0, steps_, [&](I32 step) {
      const I32 tile = first_tile_ + step;
      const std::vector<I32> corner = {0, block_.first_key_of(tile), block_.slab_of(tile)};
      if_then(tile >= block_.tile_count() - options_.problem.fresh_pages * block_.tiles_per_page(),
              [] { wait_for_previous_kernel(); });
      pipeline_.acquire(step, keys_.bytes() + values_.bytes());
      pipeline_.start_copy(step, keys_, keys, corner, {});
      pipeline_.start_copy(step, values_, values, corner, {});
    });
  }

  void consume(I32 warp) const {
    const I32 row_tile = block_index(0) / split_.size;
    const I32 row = row_tile * (options_.warpgroups * kWarpgroupRows) + warp * kRowsPerWarp;
    wait_for_previous_kernel();
    Tile sum = Tile::zeros({row, 0, kRowsPerWarp, kHeadSize});
    Tile totals = Tile::zeros({row, 0, kRowsPerWarp, kFragmentSize});
    const PackedTile queries = load_packed(block_.queries(), sum.window());
    if_then(steps_ > 0, carry(sum, totals), [&] { attend(queries, sum, totals); });
    finish(sum, totals);
  }

 private:
  SharedTile allocate_stages() const {
    return SharedTile::allocate(DType::kBf16, options_.tile_keys, kHeadSize,
                                options_.stages(target()));
  }

  MappedTensor mapped(const Argument& cache) const {
    const int tokens = cache.extent(2);
    return cache.mapped({.extents = {kHeadSize, tokens, int64_t{cache.extent(0)} * cache.extent(1)},
                         .strides = {1, kHeadSize, int64_t{tokens} * kHeadSize},
                         .box = {kHeadSize, options_.tile_keys, 1}});
  }

  /// Each turn of the loop takes one tile's exponentials while the tile before meets its values.
  void attend(const PackedTile& queries, Tile& sum, Tile& totals) const {
    const Window window{sum.window().row, 0, kRowsPerWarp, options_.tile_keys};
    const auto start_scores = [&](I32 step) {
      return start_multiply(window, queries, keys_.stage(pipeline_.stage_of(step)));
    };
    const auto weigh = [&](const Tile& scores, I32 step) {
      Tile weights = block_.weights(scores, first_tile_ + step, options_.polynomial_eighths);
      totals = fold_columns(totals, weights);
      return weights;
    };
    const auto start_values = [&](const PackedTile& weights, I32 step) {
      start_multiply_add_untransposed(sum, weights, values_.stage(pipeline_.stage_of(step)));
    };

    pipeline_.wait(0);
    Tile scores = start_scores(0);
    wait_for_products(0);
    PackedTile packed = pack(weigh(scores, 0), DType::kBf16);
    for_range(1, steps_, carry(sum, totals, packed), [&](I32 step) {
      pipeline_.wait(step);
      scores = start_scores(step);
      start_values(packed, step - 1);
      wait_for_products(1);
      const Tile weights = weigh(scores, step);
      wait_for_products(0);
      pipeline_.release(step - 1, steps_);
      packed = pack(weights, DType::kBf16);
    });
    start_values(packed, steps_ - 1);
    wait_for_products(0);
  }

  void finish(const Tile& sum, const Tile& totals) const {
    const int columns = kHeadSize / split_.size;
    std::vector<std::vector<F32>> shares;
    for (int first = 0; first < kHeadSize; first += columns) {
      shares.push_back(join_columns(sum.column_range(first, columns), totals).registers());
    }
    const Tile both = Tile::from_registers(
        sum.window().column_range(split_.index() * columns, columns + kFragmentSize),
        exchange_.reduce(shares));
    store(block_.out(),
          normalize(both.column_range(0, columns), both.column_range(columns, kFragmentSize)));
  }

  const Arguments& arguments_;
  const Options& options_;
  Block block_;
  BlockGroup split_;
  SharedTile keys_;
  SharedTile values_;
  TensorPipeline pipeline_;
  ClusterSum exchange_;
  I32 first_tile_;
  I32 steps_;
};

void warpgroup_kernel(const Arguments& arguments, const Options& options) {
  set_geometry({.blocks = {options.row_tiles() * options.splits, options.problem.key_heads,
                           options.problem.worlds},
                .threads = options.roles().threads(),
                .cluster = options.splits});
  const Kernel kernel(arguments, options);
  options.roles().run([&] { kernel.produce(); }, [&](I32 warp) { kernel.consume(warp); });
}

}  // namespace

void launch_warpgroup_kernel(Queue& queue, const Problem& problem, NamedTensors tensors) {
  const ir::Target& target = target_of(queue);
  Options options{.problem = problem};
  const SearchSpace space{problem.name(),
                          {{"warpgroups", &options.warpgroups, {1, 2}},
                           {"tile_keys", &options.tile_keys, {64, 128}},
                           {"splits", &options.splits, {1, 2, 4}},
                           {"polynomial_eighths", &options.polynomial_eighths, {0, 1, 2, 3}}},
                          [] { return true; },
                          [&] { return options.estimated_cost(target); }};
  space.choose();
  launch(queue, "attention_wgmma", warpgroup_kernel, options, tensors);
}

}  // namespace quark::ops::attention
