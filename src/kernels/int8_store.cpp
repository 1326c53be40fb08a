#include "kernels/int8_store.h"

#include <array>

#include "kernels/rows/elements.h"

namespace quark::kernels {
namespace {

constexpr int kOwn = kColumnsPerBlockScale / kQuadSize;

/// A lane's part of one row of a block. Bit 0 of an index is that of its column, and the other bits
/// are those of its fragment.
using Part = std::array<F32, kOwn>;

Part part_of(const Tile& block, int row) {
  Part part;
  for (int i = 0; i < kOwn; ++i) part.at(i) = block.fragment(row, i / 2).at(i % 2);
  return part;
}

F32 sign_by_lane(int bit) { return select((lane_index() & bit) != 0, F32(-1), 1); }

/// Six rounds of butterflies, unnormalised. A round between lanes follows one within each lane, of
/// whose results a lane keeps half and trades the rest. So the lanes' bits change places with the
/// two highest of the index, and each lane ends up with 16 consecutive columns.
Part rotate(Part x) {
  for (const auto& [bit, lane_bit] : {std::pair{1, 0}, {2, 0}, {4, 1}, {8, 2}}) {
    const F32 sign = lane_bit != 0 ? sign_by_lane(lane_bit) : 1;
    for (int low = 0; low < kOwn; ++low) {
      if ((low & bit) != 0) continue;
      F32& first = x.at(low);
      F32& second = x.at(low | bit);
      const F32 kept = lane_bit != 0 ? fma(second, sign, first) : first;
      const F32 other =
          lane_bit != 0 ? shuffle_xor(fma(second, 0 - sign, first), lane_bit) : second;
      first = kept + other;
      second = kept - other;
    }
  }
  return x;
}

/// The bytes of what `rotate` gives, in the order of their columns.
ir::Values round_rotated(const Part& rotated, F32 factor) {
  const auto byte_of = [&](int column) {
    const int index = (column & 1) | (column >> 2 & 2) | (column << 1 & 12);
    // The upper lane of a trade has subtracted the wrong way round.
    const F32 sign =
        ((index & 4) != 0 ? sign_by_lane(1) : 1) * ((index & 8) != 0 ? sign_by_lane(2) : 1);
    return bitcast<U32>(fma(rotated.at(index), factor * sign, kRounder + kByteOffset));
  };
  ir::Values words;
  for (int first = 0; first < kOwn; first += 4)
    words.push_back(
        gather_bytes({byte_of(first), byte_of(first + 1), byte_of(first + 2), byte_of(first + 3)},
                     0)
            .ir());
  return words;
}

/// Of the numbers that a quad holds, which are `gain` times too large.
F32 scale_of(const Part& part, float gain) {
  F32 peak = abs(part[0]);
  for (int i = 1; i < kOwn; ++i) peak = max(peak, abs(part.at(i)));
  peak = max_over_lanes(peak, kQuadSize);
  return select(is_finite(peak), max(peak * (1 / (gain * kLargestI8)), kSmallestScale), kNan);
}

Tile by_row(const TileCoord& coord, const std::vector<F32>& values) {
  return {coord, [&](int row, int) { return Tile::Neighbours{values[row], values[row]}; }};
}

/// A rotation spreads a NaN to the whole block, so `max` cannot drop it.
void store_whole_block(const Matrix& to, const Argument& scales, const Tile& block,
                       const RowStarts& start_of) {
  constexpr float kGain = 8;
  const TileCoord& coord = block.coord();
  const I32 column = coord.column + lane_index() % kQuadSize * kOwn;
  std::vector<F32> units;
  for (int fragment = 0; fragment < coord.row_fragments(); ++fragment) {
    const Part rotated = rotate(part_of(block, fragment));
    units.push_back(scale_of(rotated, kGain));
    const I32 row = coord.lane_row(fragment);
    store_values(to.start_of(min(row, to.rows - 1)) + column,
                 round_rotated(rotated, reciprocal(units.back() * kGain)),
                 (row < to.rows) & start_of(row).exists & (column < to.columns));
  }
  store_part_of_rows(scales, by_row(coord, units), to.rows, start_of);
}

void store_partial_block(const Matrix& to, const Argument& scales, const Tile& block,
                         const RowStarts& start_of) {
  const Tile nans = row_sum(map(block, [](F32 x) { return select(is_finite(x), F32(0), kNan); }));
  std::vector<F32> units;
  for (int row = 0; row < block.coord().row_fragments(); ++row)
    units.push_back(scale_of(part_of(block, row), 1) + nans.fragment(row, 0)[0]);
  const Tile unit = by_row(block.coord(), units);
  // As i8, the bytes of the numbers plus 128.
  store(to, map(block, unit, [](F32 x, F32 scale) {
          const F32 rounded = fma(x, reciprocal(scale), kRounder) - kRounder;
          return rounded + select(rounded < 0, F32(kByteOffset), -kByteOffset);
        }));
  store_part_of_rows(scales, unit, to.rows, start_of);
}

}  // namespace

void store_int8(const Matrix& to, const Argument& scales, const Tile& tile,
                const RowStarts& start_of) {
  for (int first = 0; first < tile.coord().columns; first += kColumnsPerBlockScale) {
    const Tile block = tile.column_range(first, kColumnsPerBlockScale);
    const Body whole = [&] { store_whole_block(to, scales, block, start_of); };
    const Body partial = [&] { store_partial_block(to, scales, block, start_of); };
    to.columns % kColumnsPerBlockScale == 0
        ? whole()
        : if_else(block.coord().column + kColumnsPerBlockScale <= to.columns, whole, partial);
  }
}

}  // namespace quark::kernels
