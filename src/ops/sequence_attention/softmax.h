// The softmax of rows whose scores come a tile at a time.
#pragma once

#include <functional>

#include "lang/tile.h"
#include "ops/rows/elements.h"
#include "ops/sequence_attention/kernels.h"

namespace quark::ops::sequence {

/// Which keys the queries of one sequence see.
class Visibility {
 public:
  /// The rows of scores are queries, `rows_per_token` of them for each token.
  Visibility(const Problem& problem, lang::I32 length, int rows_per_token)
      : problem_(problem), length_(length), rows_per_token_(rows_per_token) {}

  lang::I32 first_key(lang::I32 row) const;
  lang::I32 end_key(lang::I32 row) const;

  /// Gives -inf to the scores that are not seen. Most tiles have none, and only take a branch.
  lang::Tile masked(lang::Tile scores) const;

 private:
  const Problem& problem_;
  lang::I32 length_;
  int rows_per_token_;
};

class RunningSoftmax {
 public:
  RunningSoftmax(const Problem& problem, int rows);

  /// The weights, relative to the largest score so far.
  lang::Tile weigh(const lang::Tile& scores, const Visibility& visibility);
  /// Brings a sum over earlier weights into the units of the latest.
  lang::Tile rescaled(const lang::Tile& sum) const;
  /// Divides by the denominators.
  lang::Tile normalised(const lang::Tile& sum) const;
  /// Their base-2 logarithm, in this lane's row of that fragment.
  lang::F32 log_sum(int fragment) const;

  void add_slots(lang::Slots& slots);

 private:
  lang::F32 denominator(int fragment) const;

  float log2_scale_;
  // These have an element for each row of fragments.
  Elements largest_;
  Elements totals_;  // Of this lane's columns alone.
  Elements shrinkage_;
};

}  // namespace quark::ops::sequence
