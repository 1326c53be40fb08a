#include "lang/warpgroup_matrix.h"
#include "ops/attention/tiles.h"
#include "quark/lang/math.h"

namespace quark::ops::attention {

using namespace lang;

namespace {

constexpr int kRowsOfOnes = 16;

class Bf16Tiles final : public Tiles {
 public:
  Bf16Tiles(const Arguments& arguments, const Block& block, int stages, const BlockGroup& multicast)
      : block_(block),
        multicast_(multicast),
        key_map_(map_of(arguments["keys"])),
        value_map_(map_of(arguments["values"])),
        keys_(SharedTile::allocate(DType::kBf16, kBf16TileKeys, kHeadSize, stages)),
        values_(SharedTile::allocate(DType::kBf16, kBf16TileKeys, kHeadSize, stages, kRowsOfOnes)) {
    values_.fill_spare_rows_with_ones(stages);
  }

  void fetch(const TmaPipeline& pipeline, const State& state, I32 tile) const override {
    const std::vector<I32> corner = {0, block_.first_key_of(tile), block_.slab_of(tile)};
    pipeline.acquire(state, keys_.bytes() + values_.bytes());
    pipeline.start_copy(state, keys_, key_map_, corner, multicast_);
    pipeline.start_copy(state, values_, value_map_, corner, multicast_);
  }

  Tile start_scores(const PackedTile& queries, I32 row, I32 stage) const override {
    return start_multiply({row, 0, kRowsPerWarp, kBf16TileKeys}, queries, keys_.stage(stage));
  }

  Tile weigh(const Tile& scores, I32 tile) const override {
    const Tile weights = map(scores * block_.problem().log2_scale, [](F32 x) { return exp2(x); });
    return block_.within_page(weights, block_.first_key_of(tile));
  }

  PackedTile pack(const Tile& weights) const override { return lang::pack(weights, DType::kBf16); }

  Tile start_values(const Tile& sum, const PackedTile& weights, I32 stage) const override {
    Tile next = sum;
    start_multiply_add_untransposed(next, weights, values_.stage(stage));
    return next;
  }

  Tile add(const Tile& /*sum*/, const Tile& product) const override { return product; }

 private:
  MappedTensor map_of(const Argument& cache) const {
    const int tokens = cache.extent(2);
    return mapped(cache,
                  {.extents = {kHeadSize, tokens, int64_t{cache.extent(0)} * cache.extent(1)},
                   .strides = {1, kHeadSize, int64_t{tokens} * kHeadSize},
                   .box = {kHeadSize, kBf16TileKeys / multicast_.size, 1}})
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

int bf16_stage_bytes() {
  return (2 * kBf16TileKeys + kRowsOfOnes) * kHeadSize * size_of(DType::kBf16);
}

std::unique_ptr<Tiles> make_bf16_tiles(const Arguments& arguments, const Block& block, int stages,
                                       const BlockGroup& multicast) {
  return std::make_unique<Bf16Tiles>(arguments, block, stages, multicast);
}

}  // namespace quark::ops::attention
