// The arithmetic of Hopper's attention, on one tile of keys and values at a time.
#pragma once

#include <memory>

#include "lang/tma_pipeline.h"
#include "ops/attention/block.h"

namespace quark::ops::attention {

using State = lang::TmaPipeline::State;

inline constexpr int kHeadSize = 64;
/// The weighted values, and then a fragment of denominators, from ones beside the values.
inline constexpr int kSumColumns = kHeadSize + lang::kFragmentSize;

/// The pipeline's stages of keys and values in one precision. Making it allocates them.
class Tiles {
 public:
  virtual ~Tiles() = default;

  /// Producer: fills a stage with a tile.
  virtual void fetch(const lang::TmaPipeline& pipeline, const State& state,
                     lang::I32 tile) const = 0;

  /// Starts the product of a warp's queries, whose rows begin at `row`, with the keys.
  virtual lang::Tile start_scores(const lang::PackedTile& queries, lang::I32 row,
                                  lang::I32 stage) const = 0;
  /// Scores become weights in two steps, of which only the second needs the registers that the
  /// product with the values reads.
  virtual lang::Tile weigh(const lang::Tile& scores, lang::I32 tile) const = 0;
  virtual lang::PackedTile pack(const lang::Tile& weights) const = 0;
  /// Starts the product with the values. Once that is over, `add` makes the new sum of it.
  virtual lang::Tile start_values(const lang::Tile& sum, const lang::PackedTile& weights,
                                  lang::I32 stage) const = 0;
  virtual lang::Tile add(const lang::Tile& sum, const lang::Tile& product) const = 0;
};

/// With twice as many, the products and the exponentials overlap far less.
inline constexpr int kBf16TileKeys = 64;
int bf16_stage_bytes();
std::unique_ptr<Tiles> make_bf16_tiles(const Arguments& arguments, const Block& block, int stages,
                                       const lang::BlockGroup& multicast);

/// A row of transposed values fills the swizzle's 128 bytes.
inline constexpr int kFp8TileKeys = 128;
int fp8_stage_bytes();
std::unique_ptr<Tiles> make_fp8_tiles(const Arguments& arguments, const Block& block, int stages,
                                      const lang::BlockGroup& multicast);

}  // namespace quark::ops::attention
