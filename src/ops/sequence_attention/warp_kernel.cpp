// The query heads that share a key head are stacked as rows, token by token. Where that gives few
// rows, as in decoding, warps divide the values' columns, and blocks divide the keys.
#include "kernels/warp_rates.h"
#include "lang/async_pipeline.h"
#include "lang/kernel.h"
#include "lang/sync.h"
#include "lang/warp_matrix.h"
#include "ops/sequence_attention/softmax.h"
#include "tuning/search_space.h"

namespace quark::ops::sequence {

using namespace kernels;
using namespace lang;

namespace {

constexpr int kDepth = slice_columns(DType::kBf16);

struct Options {
  Problem problem;
  int row_warps = 4;
  int column_warps = 1;  // Each finds all the scores of its rows.
  int warp_rows = 16;
  int tile_keys = 64;
  int stages = 2;
  int waves = 1;  // The keys are split until the blocks would fill the card so many times.
  int splits = 1;

  bool operator==(const Options&) const = default;

  int warps() const { return row_warps * column_warps; }
  int rows() const { return problem.tokens * problem.group(); }
  int tile_rows() const { return row_warps * warp_rows; }
  int row_tiles() const { return ceil_div(rows(), tile_rows()); }
  int unsplit_blocks() const { return row_tiles() * problem.key_heads * problem.sequences; }
  int key_tiles() const { return ceil_div(problem.keys_for(problem.tokens), tile_keys); }
  int warp_columns() const { return problem.size / column_warps; }
  int stage_bytes() const { return 4 * tile_keys * problem.size; }
  int shared_bytes() const { return stages * stage_bytes() + 2 * tile_rows() * problem.size; }
  int registers() const { return warp_rows * (warp_columns() + tile_keys) / ir::kWarpSize + 56; }

  int resident(const ir::Target& target) const {
    return std::min(4, WarpRates(target).resident(shared_bytes() + 1024, warps(), registers() + 8));
  }
  int splits_on(const ir::Target& target) const {
    const int room = waves * resident(target) * target.multiprocessors;
    return std::max(1, std::min({room / unsplit_blocks(), key_tiles() / 2, 128}));
  }

  bool suits(const ir::Target& target) const {
    return warps() >= 2 && warps() <= 8 && warp_columns() >= kDepth && registers() <= 248 &&
           tile_rows() < 2 * std::max(rows(), 16) && shared_bytes() <= target.max_shared_bytes &&
           warps() * ir::kWarpSize >= problem.size / 8 &&
           stage_bytes() <= warps() * ir::kWarpSize * 32 * kChunkBytes;
  }

  /// In cycles, roughly.
  double estimated_cost(const ir::Target& target) const {
    const WarpRates rates(target);
    const int parts = splits_on(target);
    const double blocks = 1.0 * unsplit_blocks() * parts / target.multiprocessors;
    const double together = std::min<double>(std::ceil(blocks), resident(target));
    const double area = 1.0 * tile_rows() * tile_keys;
    const double read =
        warps() * 2.0 * (tile_keys * (problem.size + warp_columns()) + warp_rows * problem.size);
    const double tile =
        overlapped({area * problem.size * (column_warps + 1) / 2048 * rates.mma_cycles(true),
                    WarpRates::shared_cycles(read + stage_bytes()),
                    stage_bytes() / (row_tiles() > 1 ? 50.0 : 18.0),
                    kMemoryLatency / (stages - 1) / together},
                   3) *
            (1 + 2 / (warps() * together)) +
        area * column_warps / 8 / together + 60.0 * warps();
    const double tiles = 1.0 * key_tiles() / parts;
    return std::ceil(blocks) * (tile * tiles + kMemoryLatency / together) +
           (parts > 1 ? 3000 + 20 * parts : 0);
  }
};

class Kernel {
 public:
  Kernel(const Arguments& arguments, const Options& options)
      : arguments_(arguments),
        options_(options),
        problem_(options.problem),
        dtype_(arguments["queries"].dtype),
        queries_(SharedTile::allocate(dtype_, options.tile_rows(), problem_.size, 1)),
        keys_(SharedTile::allocate(dtype_, options.tile_keys, problem_.size, options.stages)),
        values_(SharedTile::allocate(dtype_, options.tile_keys, problem_.size, options.stages)),
        pipeline_(options.stages) {
    // Neighbouring blocks share keys, or read beside each other. The last rows see the most keys,
    // so they start first.
    I32 index = block_index();
    const auto next = [&](int count) { return std::exchange(index, index / count) % count; };
    block_row_ = (options.row_tiles() - 1 - next(options.row_tiles())) * options.tile_rows();
    key_head_ = next(problem_.key_heads);
    split_ = next(options.splits);
    sequence_ = index;
  }

  void run() {
    let_next_kernel_start();
    wait_for_previous_kernel();
    const Visibility visibility(problem_, length(), problem_.group());
    first_key_ = visibility.first_key(block_row_);
    end_key_ = visibility.end_key(block_row_ + (options_.tile_rows() - 1));
    const I32 skipped = first_key_ / options_.tile_keys;
    const I32 tiles = (end_key_ + (options_.tile_keys - 1)) / options_.tile_keys - skipped;
    const I32 first_tile = skipped + tiles * split_ / options_.splits;
    const I32 end_tile = skipped + tiles * (split_ + 1) / options_.splits;
    end_key_ = min(end_key_, end_tile * options_.tile_keys);

    Copies copies;
    const Argument queries = arguments_["queries"];
    copies.add(queries_, gather_from(heads_of(queries, queries.input())), block_row_, 0);
    copies.start();
    pipeline_.start([&](int step) { fetch(first_tile + step, step); });
    pipeline_.wait();

    const I32 own_rows = warp_index() % options_.row_warps * options_.warp_rows;
    const Window window{block_row_ + own_rows,
                        warp_index() / options_.row_warps * options_.warp_columns(),
                        options_.warp_rows, options_.warp_columns()};
    Tile sum = Tile::zeros(window);
    RunningSoftmax softmax(problem_.log2_scale, window.rows);
    F32 strays = 0;
    for_range(first_tile, end_tile, carry(sum, softmax, pipeline_, strays), [&](I32 tile) {
      fetch(tile + pipeline_.ahead(), pipeline_.spare());
      const Bool has_stray = has_stray_block(tile);
      const Tile weights = softmax.weigh(scores_of(own_rows, tile), visibility);
      sum = softmax.rescaled(sum);
      for (int key = 0; key < options_.tile_keys; key += kDepth) {
        multiply_add(sum, pack(weights.column_range(key, kDepth), dtype_),
                     load_right_transposed(values_.stage(pipeline_.stage()), key / kDepth,
                                           window.column, window.columns));
      }
      pipeline_.advance();
      strays = select(has_stray, 1, strays);
    });
    AsyncPipeline::drain();
    if (arguments_["block_table"])
      sum = sum * select(max_over_lanes(strays, ir::kWarpSize) > 0, kNan, F32(1));
    finish(softmax.normalised(sum), softmax);
  }

 private:
  I32 length() const {
    const Argument lengths = arguments_["lengths"];
    if (!lengths) return problem_.capacity;
    return min(max(load_int(lengths.input().advanced(sequence_, lengths.stride(0))), 0),
               problem_.capacity);
  }

  I32 head_of(I32 row) const { return key_head_ * problem_.group() + row % problem_.group(); }

  Matrix heads_of(const Argument& tensor, const Pointer& start) const {
    return {options_.rows(), problem_.size, [this, tensor, start](I32 row) {
              return start.advanced(sequence_, tensor.stride(0))
                  .advanced(row / problem_.group(), tensor.stride(1))
                  .advanced(head_of(row), tensor.stride(2));
            }};
  }

  Bool is_seen(I32 key) const {
    return problem_.window > 0 ? (key >= first_key_) & (key < end_key_) : key < end_key_;
  }

  I32 block_at(I32 index) const {
    const Argument table = arguments_["block_table"];
    const Pointer entry = table.input().advanced(sequence_, table.stride(0)) + index;
    return I32(load_values(entry, I32::kType, 1, index < table.extent(1))[0]);
  }

  Bool is_in_pool(I32 block) const { return bitcast<U32>(block) < arguments_["keys"].extent(0); }

  /// Whether one of this lane's keys of the tile is in a block that the pool lacks.
  Bool has_stray_block(I32 tile) const {
    Bool found = false;
    for (int first = 0; arguments_["block_table"] && first < options_.tile_keys;
         first += ir::kWarpSize) {
      const I32 key = tile * options_.tile_keys + first + lane_index() % options_.tile_keys;
      const I32 block = block_at(key / std::max(arguments_["keys"].extent(1), 1));
      found = found | (is_seen(key) & (is_in_pool(block) ^ true));
    }
    return found;
  }

  Gather gather(const Argument& cache, I32 first) const {
    return [this, cache, first](I32 row, I32 channel) -> Chunk {
      const I32 key = first + row;
      const Pointer head = cache.input().advanced(key_head_, cache.stride(2)) + channel;
      if (!arguments_["block_table"]) {
        return {head.advanced(sequence_, cache.stride(0))
                    .advanced(first, cache.stride(1))
                    .advanced(row, cache.stride(1)),
                is_seen(key)};
      }
      // Where pages divide a tile, the passes see which copies share one.
      const int page = std::max(cache.extent(1), 1);
      const bool divides = options_.tile_keys % page == 0;
      const I32 block = block_at(divides ? first / page + row / page : key / page);
      return {head.advanced(block, cache.stride(0))
                  .advanced((divides ? row : key) % page, cache.stride(1)),
              is_seen(key) & is_in_pool(block)};
    };
  }

  void fetch(I32 tile, I32 stage) const {
    Copies copies;
    copies.add(keys_.stage(stage), gather(arguments_["keys"], tile * options_.tile_keys), 0, 0);
    copies.add(values_.stage(stage), gather(arguments_["values"], tile * options_.tile_keys), 0, 0);
    copies.start();
  }

  Tile scores_of(I32 own_rows, I32 tile) const {
    Tile scores = Tile::zeros(
        {block_row_ + own_rows, tile * options_.tile_keys, options_.warp_rows, options_.tile_keys});
    for (int slice = 0; slice < problem_.size / kDepth; ++slice) {
      multiply_add(scores, load_left(queries_.row_range(own_rows, options_.warp_rows), slice),
                   load_right(keys_.stage(pipeline_.stage()), slice));
    }
    return scores;
  }

  void finish(const Tile& result, const RunningSoftmax& softmax) const {
    if (options_.splits == 1)
      return store(heads_of(arguments_["out"], arguments_["out"].output()), result);
    const Argument parts = arguments_["parts"];
    const auto index_of = [&](I32 row) {
      return (sequence_ * problem_.tokens + row / problem_.group()) * problem_.heads + head_of(row);
    };
    const Pointer own = parts.output().advanced(split_, parts.stride(0));
    store({options_.rows(), problem_.size,
           [&](I32 row) { return own.advanced(index_of(row), problem_.size); }},
          result);
    const Window& window = result.window();
    for (int fragment = 0; fragment < window.row_fragments(); ++fragment) {
      const I32 row = window.lane_row(fragment);
      store_floats(arguments_["statistics"].output().advanced(index_of(row), 2 * options_.splits) +
                       split_ * 2,
                   {softmax.largest(fragment), softmax.denominator(fragment)},
                   (window.lane_column(0) == 0) & (row < options_.rows()));
    }
  }

  const Arguments& arguments_;
  const Options& options_;
  const Problem& problem_;
  DType dtype_;
  SharedTile queries_;
  SharedTile keys_;
  SharedTile values_;
  AsyncPipeline pipeline_;
  I32 block_row_;
  I32 key_head_;
  I32 split_;
  I32 sequence_;
  I32 first_key_;  // These two bound what the block fetches.
  I32 end_key_;
};

void warp_kernel(const Arguments& arguments, const Options& options) {
  set_grid({options.unsplit_blocks() * options.splits, 1, 1}, options.warps() * ir::kWarpSize);
  Kernel(arguments, options).run();
}

}  // namespace

void launch_warp_kernel(Queue& queue, const Problem& problem, const SequenceAttention& op) {
  const ir::Target& target = target_of(queue);
  Options options{problem};
  const tuning::SearchSpace space{problem.name(),
                                  {{"row_warps", &options.row_warps, {1, 2, 4, 8}},
                                   {"column_warps", &options.column_warps, {1, 2, 4, 8}},
                                   {"warp_rows", &options.warp_rows, {16, 32}},
                                   {"tile_keys", &options.tile_keys, {16, 32, 64}},
                                   {"stages", &options.stages, {2, 3, 4}},
                                   {"waves", &options.waves, {1, 2}}},
                                  [&] { return options.suits(target); },
                                  [&] { return options.estimated_cost(target); }};
  space.choose();
  options.splits = options.splits_on(target);

  const int64_t rows = int64_t{problem.sequences} * problem.tokens * problem.heads;
  const bool is_split = options.splits > 1;
  const Tensor parts =
      is_split ? queue.scratch(DType::kF32, {options.splits, rows, problem.size}) : Tensor();
  const Tensor statistics =
      is_split ? queue.scratch(DType::kF32, {rows, options.splits, 2}) : Tensor();
  launch(queue, "sequence_attention_mma", warp_kernel, options,
         {{"queries", op.queries},
          {"keys", op.keys},
          {"values", op.values},
          {"block_table", op.block_table},
          {"lengths", op.lengths},
          {"out", op.out},
          {"parts", parts},
          {"statistics", statistics}},
         problem.summary());
  if (is_split) launch_merge(queue, problem, parts, statistics, op.out);
}

}  // namespace quark::ops::sequence
