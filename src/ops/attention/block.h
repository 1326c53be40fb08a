// What all attention kernels share: a block's view of the problem, and softmax without a maximum.
//
// A block serves one world and one key head. The query heads that share that key head are stacked
// into one matrix, so each tile of keys is fetched once for all of them.
#pragma once

#include <string>

#include "lang/gather.h"
#include "ops/attention/attention.h"
#include "ops/launch.h"

namespace quark::ops::attention {

struct Problem {
  int worlds = 0;
  int key_heads = 0;
  int group = 0;  // Query heads for each key head.
  int tokens = 0;
  int head_size = 0;
  float log2_scale = 1;  // Turns a score into a power of two.
  int fresh_pages = 0;
  DType keys = DType::kBf16;
  DType values = DType::kBf16;
  bool scales_blocks = false;
  int most_pages = 0;
  bool keeps_maximum = false;

  bool operator==(const Problem&) const = default;

  static Problem of(const Attention& op);

  bool fp8() const { return keys == DType::kE4m3; }
  /// Of the stacked queries.
  int rows() const { return group * tokens; }
  std::string name() const;
  /// With a full cache.
  Summary summary() const;
};

/// Blocks are numbered by world along axis 1, and by key head along axis 2. So a commit's rows read
/// a head's keys at the same time as the next frame's rows, and find them in the L2 cache.
class Block {
 public:
  Block(const Arguments& arguments, const Problem& problem, int tile_keys)
      : arguments_(arguments), problem_(problem), tile_keys_(tile_keys) {}

  const Problem& problem() const { return problem_; }
  lang::Matrix queries() const;
  /// Divides some columns of the weighted sum by the denominators, one fragment, and stores them.
  void finish(const lang::Tile& sum, const lang::Tile& totals) const;

  /// Tiles of keys are counted through the world's pages in turn.
  int tiles_per_page() const { return ceil_div(problem_.tokens, tile_keys_); }
  lang::I32 tile_count() const;
  /// Whether the tile's page is in the cache. Without `keeps_maximum`, the caller has promised it.
  lang::Bool has_page(lang::I32 tile) const;
  /// Its place in the cache, seen as [pages * key heads, tokens, head size].
  lang::I32 slab_of(lang::I32 tile) const;
  lang::I32 first_key_of(lang::I32 tile) const { return tile % tiles_per_page() * tile_keys_; }
  /// That place in "keys" or "values". Past the last tile or token, chunks are absent.
  lang::Gather page_of(std::string_view cache_name, lang::I32 tile) const;

  /// Puts `outside` in place of the keys past the end of a page. The columns begin at key `first`.
  lang::Tile within_page(const lang::Tile& weights, lang::I32 first, float outside = 0) const;

 private:
  lang::Matrix stacked(const lang::Pointer& start) const;
  lang::I32 segment_entry(lang::I32 index) const;

  const Arguments& arguments_;
  const Problem& problem_;
  int tile_keys_;
};

}  // namespace quark::ops::attention
