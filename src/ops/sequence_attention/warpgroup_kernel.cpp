// A block takes some queries of one head. While one warpgroup weighs its scores, another, of this
// block or of a neighbour, has the tensor cores.
#include "kernels/warp_rates.h"
#include "lang/kernel.h"
#include "lang/matrix.h"
#include "lang/tma_pipeline.h"
#include "lang/warpgroup_matrix.h"
#include "ops/sequence_attention/softmax.h"
#include "tuning/search_space.h"

namespace quark::ops::sequence {

using namespace kernels;
using namespace lang;

namespace {

using State = TmaPipeline::State;

/// A head lies in shared memory as slabs of so many channels: the swizzle's 128 bytes.
constexpr int kSlab = 64;
using Slabs = std::vector<SharedTile>;

struct Options {
  Problem problem;
  int warpgroups = 2;
  int tile_keys = 128;

  bool operator==(const Options&) const = default;

  Roles roles() const { return {warpgroups, /*donate_registers=*/warpgroups > 1}; }
  int tile_rows() const { return warpgroups * kWarpgroupRows; }
  int row_tiles() const { return ceil_div(problem.tokens, tile_rows()); }
  int blocks() const { return row_tiles() * problem.heads * problem.sequences; }
  /// Tiles of keys and of values take turns in one ring.
  int stages(const ir::Target& target) const {
    return std::min(6, TmaPipeline::stages_that_fit(2 * tile_keys * problem.size,
                                                    2 * tile_rows() * problem.size, target));
  }

  bool suits(const ir::Target& target) const {
    return problem.size / 2 + tile_keys * 3 / 4 + 32 <= roles().consumer_registers() &&
           stages(target) >= 3;
  }

  /// In cycles, roughly. Blocks that share a multiprocessor hide each other's start and end, and
  /// keep out of step, which the warpgroups of one block do less well.
  double estimated_cost(const ir::Target& target) const {
    const int shared_bytes = 2 * problem.size * (tile_rows() + stages(target) * tile_keys) + 1280;
    const int resident =
        warpgroups > 1 ? 1 : std::clamp((target.max_shared_bytes + 1024) / shared_bytes, 1, 3);
    const double multiplying = 1.0 * tile_keys * problem.size / 16;
    const double alone = multiplying + 4.0 * tile_keys + 250;
    const double out_of_step = warpgroups == 1 ? 1 : problem.size > 128 ? 1.6 : 1.05;
    const double tile =
        out_of_step * overlapped({resident * warpgroups * multiplying, alone}, 3) / resident;
    const double keys = problem.keys_for(tile_rows());
    const double seen =
        problem.causal ? keys - std::min<double>(keys, problem.tokens - tile_rows()) / 2 : keys;
    return target.waves(blocks(), 1) *
           (tile * std::ceil(seen / tile_keys) + 2500.0 * warpgroups / resident);
  }
};

class Kernel {
 public:
  Kernel(const Arguments& arguments, const Options& options)
      : arguments_(arguments),
        options_(options),
        problem_(options.problem),
        visibility_(problem_, problem_.capacity, 1),
        queries_(allocate(options.tile_rows(), 1)),
        ring_(allocate(options.tile_keys, options.stages(target()))),
        query_pipeline_(1, /*producers=*/1, options.warpgroups, {}),
        pipeline_(options.stages(target()), /*producers=*/1, options.warpgroups, {}),
        // The last rows see the most keys, so they start first.
        block_row_((options.row_tiles() - 1 - block_index() % options.row_tiles()) *
                   options.tile_rows()),
        head_(block_index() / options.row_tiles() % problem_.heads),
        sequence_(block_index() / options.row_tiles() / problem_.heads),
        first_tile_(visibility_.first_key(block_row_) / options.tile_keys),
        end_tile_((visibility_.end_key(block_row_ + (options.tile_rows() - 1)) +
                   (options.tile_keys - 1)) /
                  options.tile_keys) {
    publish_mbarriers();
    let_next_kernel_start();
    wait_for_previous_kernel();
  }

  void produce() const {
    const MappedTensor keys = map_of(arguments_["keys"], options_.tile_keys);
    const MappedTensor values = map_of(arguments_["values"], options_.tile_keys);
    fetch(query_pipeline_, query_pipeline_.state_of(0), queries_,
          map_of(arguments_["queries"], options_.tile_rows()), block_row_, head_);
    State state = pipeline_.state_of(0);
    for_range(first_tile_, end_tile_, carry(state), [&](I32 tile) {
      for (const MappedTensor& from : {keys, values}) {
        fetch(pipeline_, state, ring_, from, tile * options_.tile_keys, head_ / problem_.group());
        state = pipeline_.after(state);
      }
    });
  }

  void consume(I32 warp) const {
    const I32 row = block_row_ + warp * kRowsPerWarp;
    const I32 steps = (end_tile_ - first_tile_) * 2;
    Tile sum = Tile::zeros({row, 0, kRowsPerWarp, problem_.size});
    RunningSoftmax softmax(problem_.log2_scale, kRowsPerWarp);
    State state = pipeline_.state_of(0);
    query_pipeline_.wait(query_pipeline_.state_of(0));
    for_range(first_tile_, end_tile_, carry(sum, softmax, state), [&](I32 tile) {
      pipeline_.wait(state);
      const Tile scores =
          start_scores({row, tile * options_.tile_keys, kRowsPerWarp, options_.tile_keys},
                       warp / kWarpsPerWarpgroup, state.stage);
      wait_for_products(0);
      pipeline_.release(state, steps);
      const PackedTile weights = pack(softmax.weigh(scores, visibility_), ring_[0].base.dtype);
      state = pipeline_.after(state);
      sum = softmax.rescaled(sum);
      pipeline_.wait(state);
      sum = start_values(sum, weights, state.stage);
      wait_for_products(0);
      pipeline_.release(state, steps);
      state = pipeline_.after(state);
    });
    const Argument out = arguments_["out"];
    const Pointer start =
        out.output().advanced(sequence_, out.stride(0)).advanced(head_, out.stride(2));
    store({problem_.tokens, problem_.size,
           [&](I32 token) { return start.advanced(token, out.stride(1)); }},
          softmax.normalised(sum));
  }

 private:
  Slabs allocate(int rows, int stages) const {
    Slabs slabs(problem_.size / kSlab);
    for (SharedTile& slab : slabs)
      slab = SharedTile::allocate(arguments_["keys"].dtype, rows, kSlab, stages);
    return slabs;
  }

  static MappedTensor map_of(const Argument& tensor, int rows) {
    // A single element's stride is arbitrary, but the map's must be aligned.
    const auto stride = [&](int axis) {
      return tensor.extent(axis) > 1 ? tensor.stride(axis) : kSlab;
    };
    return mapped(tensor, {.extents = {tensor.extent(3), tensor.extent(1), tensor.extent(2),
                                       tensor.extent(0)},
                           .strides = {1, stride(1), stride(2), stride(0)},
                           .box = {kSlab, rows, 1, 1}});
  }

  void fetch(const TmaPipeline& pipeline, const State& state, const Slabs& to,
             const MappedTensor& from, I32 token, I32 head) const {
    pipeline.acquire(state, problem_.size / kSlab * to[0].bytes());
    for (int slab = 0; slab < std::ssize(to); ++slab)
      pipeline.start_copy(state, to[slab], from, {slab * kSlab, token, head, sequence_}, {});
  }

  Tile start_scores(const Window& window, I32 warpgroup, I32 stage) const {
    const auto own = [&](size_t slab) {
      return queries_[slab].row_range(warpgroup * kWarpgroupRows, kWarpgroupRows);
    };
    Tile scores = start_multiply(window, own(0), ring_[0].stage(stage));
    for (size_t slab = 1; slab < ring_.size(); ++slab)
      start_multiply_add(scores, own(slab), ring_[slab].stage(stage));
    return scores;
  }

  Tile start_values(const Tile& sum, const PackedTile& weights, I32 stage) const {
    std::vector<F32> registers;
    for (int slab = 0; slab < std::ssize(ring_); ++slab) {
      Tile part = sum.column_range(slab * kSlab, kSlab);
      start_multiply_add_untransposed(part, weights, ring_[slab].stage(stage));
      std::ranges::copy(part.registers(), std::back_inserter(registers));
    }
    return Tile::from_registers(sum.window(), registers);
  }

  const Arguments& arguments_;
  const Options& options_;
  const Problem& problem_;
  Visibility visibility_;
  Slabs queries_;
  Slabs ring_;
  TmaPipeline query_pipeline_;
  TmaPipeline pipeline_;
  I32 block_row_;
  I32 head_;
  I32 sequence_;
  I32 first_tile_;
  I32 end_tile_;
};

void warpgroup_kernel(const Arguments& arguments, const Options& options) {
  set_geometry({.blocks = {options.blocks(), 1, 1}, .threads = options.roles().threads()});
  const Kernel kernel(arguments, options);
  options.roles().run({[&] { kernel.produce(); }}, [&](I32 warp) { kernel.consume(warp); });
}

}  // namespace

void launch_warpgroup_kernel(Queue& queue, const Problem& problem, const SequenceAttention& op) {
  const ir::Target& target = target_of(queue);
  Options options{problem};
  const tuning::SearchSpace space{problem.name() + " wgmma",
                                  {{"warpgroups", &options.warpgroups, {1, 2, 3}},
                                   {"tile_keys", &options.tile_keys, {64, 128}}},
                                  [&] { return options.suits(target); },
                                  [&] { return options.estimated_cost(target); }};
  space.choose();
  launch(queue, "sequence_attention_wgmma", warpgroup_kernel, options,
         {{"queries", op.queries}, {"keys", op.keys}, {"values", op.values}, {"out", op.out}},
         problem.summary());
}

}  // namespace quark::ops::sequence
