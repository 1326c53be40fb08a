// A block's view of attention: its queries, where its keys come from, and which of them are seen.
#pragma once

#include "kernels/attention/attention.h"
#include "lang/gather.h"

namespace quark::kernels {

/// A block takes some rows of one sequence's stacked queries, and some tiles of one head's keys.
class Block {
 public:
  /// Sets the kernel's geometry.
  Block(const AttentionPlan& plan, const AttentionOperands& operands, int threads);
  /// Reads the sequence's length. The functions on keys need it.
  void find_keys();

  const AttentionPlan& plan() const { return plan_; }
  const AttentionOperands& operands() const { return operands_; }
  lang::I32 row() const { return row_; }
  lang::I32 sequence() const { return sequence_; }
  lang::I32 head_of(lang::I32 row) const;
  lang::I32 key_head() const { return stack_ * plan_.stack / problem_.group(); }
  lang::Matrix queries() const { return stacked(operands_.queries, operands_.queries.input()); }

  lang::I32 first_tile() const { return first_tile_; }
  lang::I32 end_tile() const { return end_tile_; }
  /// The first that a kernel of the same graph may write.
  lang::I32 first_fresh_tile() const;
  /// A tile's place along the first two axes of the keys, if it lies in one piece.
  lang::I32 page_of(lang::I32 tile) const;
  lang::I32 first_key_of(lang::I32 tile) const;
  /// The tile of keys or of values. Keys that none of the block's queries sees are absent.
  lang::Gather gather(const lang::Argument& cache, lang::I32 tile) const;
  /// 1 if one of this lane's keys of the tile is in a page that the pool lacks, or else 0.
  lang::F32 strays(lang::I32 tile) const;

  /// Keys are numbered within their frame, or else their sequence. So many exist.
  lang::I32 length() const { return length_; }
  /// Puts `hidden` in place of the scores that are not seen. Its columns are keys.
  lang::Tile masked(lang::Tile scores, float hidden) const;

  /// Divides some columns of the weighted values, and stores them. The other tiles are a fragment
  /// wide, and `largest` counts only if the keys are divided into parts.
  void finish(const lang::Tile& sum, const lang::Tile& denominators, const lang::Tile& largest,
              lang::F32 strays) const;

 private:
  bool has_frames() const { return problem_.source == KeySource::kFrames; }
  int tiles_per_page() const { return ceil_div(problem_.page, plan_.tile_keys); }
  lang::Extent rows() const { return tokens_ * plan_.stack; }
  lang::I32 token_of(lang::I32 row) const;
  lang::Matrix stacked(const lang::Argument& tensor, const lang::Pointer& start) const;
  lang::I32 table_entry(lang::I32 index) const;
  lang::Bool is_in_pool(lang::I32 page) const;
  lang::Bool is_fetched(lang::I32 key) const;
  lang::I32 first_key_for(lang::I32 row) const;
  lang::I32 end_key_for(lang::I32 row) const;

  const AttentionPlan& plan_;
  const AttentionProblem& problem_;
  const AttentionOperands& operands_;
  lang::Extent tokens_;
  lang::Extent parts_;
  lang::I32 row_;
  lang::I32 stack_;
  lang::I32 part_;
  lang::I32 sequence_;
  lang::I32 length_;
  lang::I32 all_tiles_;
  lang::I32 first_tile_;
  lang::I32 end_tile_;
  lang::I32 first_key_;  // These two bound what the block fetches.
  lang::I32 end_key_;
};

// The skeletons.
void attend_by_mma_sync(const AttentionPlan& plan, const AttentionOperands& operands);
void attend_by_wgmma(const AttentionPlan& plan, const AttentionOperands& operands);
void attend_by_simdgroup(const AttentionPlan& plan, const AttentionOperands& operands);

}  // namespace quark::kernels
