#include "ops/sequence_attention/softmax.h"

#include <limits>

#include "quark/lang/control.h"
#include "quark/lang/threads.h"

namespace quark::ops::sequence {

using namespace kernels;
using namespace lang;

namespace {

using Limits = std::numeric_limits<float>;

Tile scale_rows(const Tile& tile, const Elements& factors) {
  return {tile.window(), [&](int row, int column) {
            const auto [left, right] = tile.fragment(row, column);
            return Tile::Neighbours{left * factors[row], right * factors[row]};
          }};
}

}  // namespace

I32 Visibility::first_key(I32 row) const {
  return problem_.window > 0 ? max(end_key(row) - problem_.window, 0) : 0;
}

I32 Visibility::end_key(I32 row) const {
  if (!problem_.causal) return length_;
  const I32 token = min(row / rows_per_token_, problem_.tokens - 1);
  return max(length_ + token + (1 - problem_.tokens), 0);
}

Tile Visibility::operator()(Tile scores) const {
  const Window window = scores.window();
  const Bool is_cut = (window.column < first_key(window.row + (window.rows - 1))) |
                      (window.column + window.columns > end_key(window.row));
  if_then(is_cut, carry(scores), [&] {
    for (int row = 0; row < window.row_fragments(); ++row) {
      const I32 first = first_key(window.lane_row(row)) - window.lane_column(0);
      const I32 end = end_key(window.lane_row(row)) - window.lane_column(0);
      for (int column = 0; column < window.column_fragments(); ++column) {
        for (const int i : {0, 1}) {
          const int key = column * kFragmentSize + i;
          const Bool is_seen = problem_.window > 0 ? (key >= first) & (key < end) : key < end;
          F32& score = scores.fragment(row, column)[i];
          score = select(is_seen, score, -Limits::infinity());
        }
      }
    }
  });
  return scores;
}

// The largest starts out finite, so that a row may see nothing in its first tiles.
RunningSoftmax::RunningSoftmax(float log2_scale, int rows)
    : log2_scale_(log2_scale),
      largest_(rows / kFragmentSize, F32(Limits::lowest())),
      totals_(largest_.size(), F32(0)),
      shrinkage_(largest_.size()) {}

Tile RunningSoftmax::weigh(const Tile& scores, const Mask& mask) {
  const float late = late_scale(log2_scale_);
  Tile weights = mask(scores * (log2_scale_ / late));
  const int columns = weights.window().column_fragments();
  for (int row = 0; row < weights.window().row_fragments(); ++row) {
    Tile::Neighbours peaks = weights.fragment(row, 0);
    for (int column = 1; column < columns; ++column) {
      for (const int i : {0, 1}) peaks[i] = max(peaks[i], weights.fragment(row, column)[i]);
    }
    const F32 largest = max(largest_[row], max_over_lanes(max(peaks[0], peaks[1]), kQuadSize));
    shrinkage_[row] = exp2((largest_[row] - largest) * late);
    largest_[row] = largest;
    totals_[row] = totals_[row] * shrinkage_[row];
    for (int column = 0; column < columns; ++column) {
      for (F32& weight : weights.fragment(row, column)) {
        weight = exp2((weight - largest) * late);
        totals_[row] = totals_[row] + weight;
      }
    }
  }
  return weights;
}

Tile RunningSoftmax::rescaled(const Tile& sum) const { return scale_rows(sum, shrinkage_); }

F32 RunningSoftmax::denominator(int fragment) const {
  return max(sum_over_lanes(totals_[fragment], kQuadSize), Limits::min());
}

Tile RunningSoftmax::normalised(const Tile& sum) const {
  Elements inverses;
  for (int row = 0; row < std::ssize(totals_); ++row)
    inverses.push_back(reciprocal(denominator(row)));
  return scale_rows(sum, inverses);
}

void RunningSoftmax::add_slots(Slots& slots) {
  largest_.add_slots(slots);
  totals_.add_slots(slots);
}

}  // namespace quark::ops::sequence
