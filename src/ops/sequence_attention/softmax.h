// The softmax of rows whose scores come a tile at a time.
#pragma once

#include <cmath>
#include <functional>

#include "kernels/rows/elements.h"
#include "lang/tile.h"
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
  lang::Tile operator()(lang::Tile scores) const;

 private:
  const Problem& problem_;
  lang::I32 length_;
  int rows_per_token_;
};

class RunningSoftmax {
 public:
  /// Gives -inf to the scores that are not seen.
  using Mask = std::function<lang::Tile(const lang::Tile&)>;

  RunningSoftmax(float log2_scale, int rows);

  /// A scale's size keeps the order of the scores, so it waits until the largest is subtracted.
  static float late_scale(float log2_scale) { return log2_scale != 0 ? std::abs(log2_scale) : 1; }

  /// The weights, relative to the largest score so far.
  lang::Tile weigh(const lang::Tile& scores, const Mask& mask);
  /// Brings a sum over earlier weights into the units of the latest.
  lang::Tile rescaled(const lang::Tile& sum) const;
  /// Divides by the denominators.
  lang::Tile normalised(const lang::Tile& sum) const;
  /// These two are of this lane's row of that fragment. The score lacks its `late_scale`.
  lang::F32 largest(int fragment) const { return largest_[fragment]; }
  lang::F32 denominator(int fragment) const;

  void add_slots(lang::Slots& slots);

 private:
  float log2_scale_;
  // These have an element for each row of fragments.
  kernels::Elements largest_;
  kernels::Elements totals_;  // Of this lane's columns alone.
  kernels::Elements shrinkage_;
};

}  // namespace quark::ops::sequence
