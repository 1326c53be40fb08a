// Attention with e4m3 queries, keys and values, and e5m2 weights.
//
// A key is 64 bytes, so each row of a stage has two, and the even and the odd keys get a product
// each. A lane then holds four consecutive keys, which is how the next product wants them.
#include "lang/warpgroup_matrix.h"
#include "ops/attention/e5m2_weights.h"
#include "ops/attention/tiles.h"
#include "quark/lang/math.h"

namespace quark::ops::attention {

using namespace lang;

namespace {

constexpr int kRowBytes = 128;
constexpr int kRows = 64;  // Of pairs of keys, and of the values' channels.
constexpr int kPairFragments = kRows / kFragmentSize;

class Fp8Tiles final : public Tiles {
 public:
  Fp8Tiles(const Arguments& arguments, const Block& block, int stages, const BlockGroup& multicast)
      : block_(block),
        multicast_(multicast),
        key_map_(map_of(arguments["keys"], kRowBytes)),
        value_map_(map_of(arguments["values"], block.problem().tokens)),
        keys_(SharedTile::allocate(DType::kE4m3, kRows, kRowBytes, stages)),
        values_(SharedTile::allocate(DType::kE4m3, kRows, kRowBytes, stages, kFragmentSize)) {
    values_.fill_spare_rows_with_ones(stages);
  }

  void fetch(const TmaPipeline& pipeline, const State& state, I32 tile) const override {
    const I32 key = block_.first_key_of(tile);
    const I32 slab = block_.slab_of(tile);
    pipeline.acquire(state, keys_.bytes() + values_.bytes());
    pipeline.start_copy(state, keys_, key_map_, {0, key / 2, slab}, multicast_);
    pipeline.start_copy(state, values_, value_map_, {key, 0, slab}, multicast_);
  }

  Tile start_scores(const PackedTile& queries, I32 row, I32 stage) const override {
    const Window window{row, 0, kRowsPerWarp, kRows};
    const Tile even = start_multiply(window, queries, keys_.stage(stage));
    const Tile odd = start_multiply(window, queries, keys_.stage(stage).from_column(kHeadSize));
    return join_columns(even, odd);
  }

  Tile weigh(const Tile& scores, I32 tile) const override {
    const Problem& problem = block_.problem();
    return {scores.window(), [&](int row, int column) {
              const I32 first = block_.first_key_of(tile) + column % kPairFragments * 16;
              const F32 slope = kStepsPerOctave * problem.log2_scale;
              Tile::Neighbours pair = scores.fragment(row, column);
              for (F32& x : pair) {
                x = select(first < problem.tokens, fma(x, slope, kStepsToWeight), 0);
              }
              return pair;
            }};
  }

  PackedTile pack(const Tile& weights) const override {
    PackedTile packed(kRowsPerWarp, kFp8TileKeys, /*element_bytes=*/1);
    for (int column = 0; column < kPairFragments; ++column) {
      for (int row = 0; row < weights.window().row_fragments(); ++row) {
        const Tile::Neighbours& even = weights.fragment(row, column);
        const Tile::Neighbours& odd = weights.fragment(row, column + kPairFragments);
        packed.fragment(row, column) = pack_weights(even[0], odd[0], even[1], odd[1]);
      }
    }
    return packed;
  }

  // The tensor cores' 14-bit sums would lose a flat row's keys, so each tile's stands alone.
  Tile start_values(const Tile& sum, const PackedTile& weights, I32 stage) const override {
    return start_multiply(sum.window(), weights, values_.stage(stage));
  }

  Tile add(const Tile& sum, const Tile& product) const override { return sum + product; }

 private:
  MappedTensor map_of(const Argument& cache, int width) const {
    const int64_t slab = cache.stride(1);
    return mapped(cache,
                  {.extents = {width, slab / width, int64_t{cache.extent(0)} * cache.extent(1)},
                   .strides = {1, width, slab},
                   .box = {kRowBytes, kRows / multicast_.size, 1}})
        .streamed();
  }

  const Block& block_;
  BlockGroup multicast_;
  MappedTensor key_map_;
  MappedTensor value_map_;
  SharedTile keys_;
  SharedTile values_;
};

}  // namespace

int fp8_stage_bytes() { return (2 * kRows + kFragmentSize) * kRowBytes; }

std::unique_ptr<Tiles> make_fp8_tiles(const Arguments& arguments, const Block& block, int stages,
                                      const BlockGroup& multicast) {
  return std::make_unique<Fp8Tiles>(arguments, block, stages, multicast);
}

}  // namespace quark::ops::attention
