// The arithmetic of the skeleton on `wgmma`, for each type.
#pragma once

#include <memory>

#include "kernels/attention/softmax.h"
#include "lang/async_pipeline.h"

namespace quark::kernels {

/// The pipeline's stages of keys and values, and the queries. Making it allocates them.
class WgmmaTiles {
 public:
  using State = lang::TmaPipeline::State;

  static std::unique_ptr<WgmmaTiles> make(const Block& block, const lang::BlockGroup& multicast);
  virtual ~WgmmaTiles() = default;

  /// Producer: these start the copies of the queries, and of a tile of keys or else of values.
  virtual void fetch_queries() const {}
  virtual void fetch(bool are_keys, lang::I32 tile, const lang::TmaPipeline& pipeline,
                     const State& state) const = 0;

  /// Consumer: gets the queries of the warp whose rows begin so far into the block's.
  virtual void take_queries(lang::I32 own_rows) = 0;
  virtual lang::Tile start_scores(lang::I32 tile, lang::I32 stage) const = 0;
  /// Scores become an operand in two steps, of which only the second needs the registers that the
  /// MMAs with the values read.
  virtual lang::Tile probabilities(Softmax& softmax, const lang::Tile& scores) const = 0;
  virtual lang::PackedTile pack(const lang::Tile& probabilities) const = 0;
  /// Starts `value_groups` groups of MMAs. Once they are over, `add` makes the new sum.
  virtual lang::Tile start_values(const lang::Tile& sum, const lang::PackedTile& probabilities,
                                  lang::I32 stage) const = 0;
  virtual int value_groups() const { return 1; }
  virtual lang::Tile add(const lang::Tile& sum, const lang::Tile& started) const = 0;
};

}  // namespace quark::kernels
