#include "kernels/attention/softmax.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace quark::kernels {
namespace {

Tile by_row(const TileCoord& coord, const Elements& values) {
  return {coord, [&](int row, int) { return Tile::Neighbours{values[row], values[row]}; }};
}

}  // namespace

// The largest starts out finite, so that a row may see nothing in its first tiles.
Softmax::Softmax(const Block& block, int rows)
    : block_(block),
      problem_(block.plan().problem),
      largest_(problem_.is_bounded ? 0 : rows / kFragmentSize, F32(kLowest)),
      totals_(largest_.size(), F32(0)),
      shrinkage_(largest_.size()) {}

Softmax::Scores Softmax::scores_of(const Tile& scores) {
  return [=](F32 factor, float shift) {
    return map(scores, [&](F32 x) { return shift == 0 ? x * factor : fma(x, factor, shift); });
  };
}

Tile Softmax::unmasked(const Scores& scores) const {
  // Adding it to a number of steps rounds that, and leaves the probability in the lowest byte.
  constexpr float kStepsToE5m2 = kRounder + kE5m2One;
  // In octaves. It keeps a run's sum within f16, and the least probability above 0.
  constexpr float kHalfShift = -10;
  const F32 scale = block_.operands().log2_scale * problem_.scale_sign;
  if (problem_.fp8()) return scores(scale * kStepsPerOctave, kStepsToE5m2);
  return map(scores(scale, problem_.values == DType::kF16 ? kHalfShift : 0),
             [](F32 x) { return exp2(x); });
}

Tile Softmax::unmasked(const IntegerTile& scores) const {
  constexpr int kStep = 1 << 24;
  const I32 factor =
      convert<I32>(block_.operands().log2_scale *
                   (kStepsPerOctave * kStep * static_cast<float>(problem_.scale_sign)));
  return map(scores, [&](I32 score) {
    return bitcast<F32>(score * factor + (kE5m2One * kStep + kStep / 2));
  });
}

Tile Softmax::probabilities(const Tile& scores) { return probabilities(scores_of(scores)); }

// A scale's magnitude keeps the order of the scores, so it waits until the largest is subtracted.
Tile Softmax::probabilities(const Scores& scores) {
  if (problem_.is_bounded) return block_.masked(unmasked(scores), 0);
  const F32 scale = block_.operands().log2_scale;
  Tile tile = block_.masked(block_.rescored(scores(problem_.scale_sign, 0)), -kInfinity);
  const int columns = tile.coord().column_fragments();
  for (int row = 0; row < tile.coord().row_fragments(); ++row) {
    Tile::Neighbours peaks = tile.fragment(row, 0);
    for (int column = 1; column < columns; ++column) {
      for (const int i : {0, 1}) peaks[i] = max(peaks[i], tile.fragment(row, column)[i]);
    }
    const F32 largest = max(largest_[row], max_over_lanes(max(peaks[0], peaks[1]), kQuadSize));
    shrinkage_[row] = exp2((std::exchange(largest_[row], largest) - largest) * scale);
    totals_[row] = totals_[row] * shrinkage_[row];
    for (int column = 0; column < columns; ++column) {
      for (F32& value : tile.fragment(row, column)) {
        value = exp2((value - largest) * scale);  // Fused, a huge score's rounding would show.
        totals_[row] = totals_[row] + value;
      }
    }
  }
  return tile;
}

Tile Softmax::rescaled(const Tile& sum) const {
  return problem_.is_bounded ? sum : sum * by_row(sum.coord(), shrinkage_);
}

void Softmax::finish(const Tile& sum, const Tile& totals) const {
  const Tile scales = out_scales_ ? *out_scales_ : block_.out_scales(sum.coord());
  if (problem_.is_bounded) return block_.finish(sum * scales, totals, totals, strays_);
  const TileCoord& coord = totals.coord();
  Elements largest = largest_;
  Elements denominators = map(totals_, [](F32 own) { return sum_over_lanes(own, kQuadSize); });
  Elements shrinkage(largest.size(), F32(1));
  for (int row = 0; block_.operands().sinks && row < coord.row_fragments(); ++row) {
    const F32 sink = block_.sink_of(coord.lane_row(row));
    const F32 scale = block_.operands().log2_scale;
    largest[row] = max(largest[row], sink);
    shrinkage[row] = exp2((largest_[row] - largest[row]) * scale);
    denominators[row] = denominators[row] * shrinkage[row] + exp2((sink - largest[row]) * scale);
  }
  // A row that saw nothing must not divide by 0, and `max` would drop a NaN.
  constexpr float kLeast = std::numeric_limits<float>::min();
  denominators =
      map(denominators, [](F32 total) { return select(total < kLeast, F32(kLeast), total); });
  block_.finish(sum * scales * by_row(sum.coord(), shrinkage), by_row(coord, denominators),
                by_row(coord, largest), strays_);
}

void Softmax::add_slots(Slots& slots) {
  largest_.add_slots(slots);
  totals_.add_slots(slots);
  if (problem_.source == KeySource::kPages) strays_.add_slots(slots);
}

ir::Value pack_e5m2(const std::array<F32, 4>& probabilities, int byte) {
  std::array<U32, 4> words;
  std::ranges::transform(probabilities, words.begin(), [](F32 x) { return bitcast<U32>(x); });
  return reinterpret(gather_bytes(words, byte).ir(), ir::Type::kE5m2x4);
}

}  // namespace quark::kernels
