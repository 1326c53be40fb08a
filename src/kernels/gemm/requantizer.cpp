#include "kernels/gemm/requantizer.h"

#include <algorithm>

#include "kernels/row_parts.h"

namespace quark::kernels {
namespace {

constexpr int kBandRows = kRowsPerSquareBlock;

/// Takes 128 from each of four bytes and multiplies it by `ratio` / 256, two at a time in the
/// halves of a word. A negative lower half borrows from the upper, which is therefore given 1 more.
/// With an even `ratio`, that never changes its byte.
U32 shrink_bytes(U32 word, U32 ratio) {
  constexpr uint32_t kHalves = 0x10001;
  const U32 addend = ratio * (0 - 128 * kHalves) + (128 * kHalves + 0x10000);
  const U32 even = (word & 0x00FF00FF) * ratio + addend;
  const U32 odd = pick_bytes(word, 0, 0x4341) * ratio + addend;
  return pick_bytes(even, odd, 0x7351);
}

}  // namespace

Requantizer::Requantizer(const BlockScales& scales, const TileCoord& coord, I32 first_iteration)
    : scales_(scales),
      coord_(coord),
      blocks_(scales.scales.extent(1)),
      bands_(coord.rows / kBandRows),
      own_iteration_(first_iteration + lane_index() % kQuadSize / bands_) {
  // Scales have the order of their bits, in which NaN comes last. `max` of floats would drop it.
  for (int band = 0; band < bands_; ++band) {
    std::array<U32, 2> peaks = {0, 0};
    // In the order that `load` takes them for one band, so that they are loaded once.
    for (int index = 0; index < 2 * ceil_div(blocks_, 2 * kQuadSize); ++index) {
      const U32 word =
          load_scales(coord_.lane_row(2 * band),
                      2 * (lane_index() % kQuadSize + index / 2 * kQuadSize) + index % 2);
      peaks = {max(peaks[0], word << 16), max(peaks[1], word)};
    }
    for (const int i : {0, 1}) {
      U32 peak = peaks.at(i);
      for (const int mask : {1, 2}) peak = max(peak, shuffle_xor(peak, mask));
      units_.push_back(bitcast<F32>(peak & 0xFFFF0000));
    }
  }
  for (const int i : {0, 1}) {
    F32 own = units_[i];
    for (int band = 1; band < bands_; ++band)
      own = select(lane_index() % bands_ == band, units_[2 * band + i], own);
    inverses_.at(i) = reciprocal(own) * kRatioSteps;
  }
}

U32 Requantizer::load_scales(I32 upper_row, I32 block) const {
  const auto address = [&](I32 row) {
    return scales_.scales.input() + square_sum_index(row, min(block, blocks_ - 1), blocks_);
  };
  if (scales_.row_of) {
    const auto bits = [&](I32 row) {
      return bitcast<U32>(load_float(address(scales_.row_of(row))));
    };
    return pick_bytes(bits(upper_row), bits(upper_row + kFragmentSize), 0x7632);
  }
  const I32 band = min(upper_row / kBandRows, scales_.scales.size(0) - 1);
  return U32(load_values(address(band * kBandRows + lane_index() / kQuadSize), U32::kType, 1)[0]);
}

Tile Requantizer::units() const {
  return {coord_, [&](int row, int) { return Tile::Neighbours{units_[row], units_[row]}; }};
}

void Requantizer::load(I32 first, int iterations) {
  ratios_.clear();
  for (int offset = 0; offset < iterations; offset += period()) {
    for (const int block : {0, 1}) {
      const U32 word = load_scales(coord_.lane_row(0) + lane_index() % bands_ * kBandRows,
                                   2 * (own_iteration_ + first + offset) + block);
      const std::vector<F32> scales = unpack(reinterpret(word.ir(), packed_type(DType::kBf16)));
      const auto steps = [&](int i) {
        return bitcast<U32>(fma(scales.at(i), inverses_.at(i), kRounder));
      };
      ratios_.push_back(pick_bytes(steps(0), steps(1), 0x5410) * 2);
    }
  }
}

void Requantizer::for_iterations(I32 begin, I32 end, bool is_unrolled, const Carried& carried,
                                 const std::function<void(I32)>& body) {
  const Carried with_ratios = both(carried, [&] {
    Slots slots;
    for (U32& word : ratios_) word.add_slots(slots);
    return slots;
  });
  for_range(0, (end - begin + (period() - 1)) / period(), with_ratios, [&](I32 round) {
    const I32 first = begin + round * period();
    const auto take = [&](I32 turn) {
      turn_ = turn;
      body(first + turn_);
    };
    if (is_unrolled || period() == 1) {
      for (int turn = 0; turn < period(); ++turn) take(turn);
    } else {
      for_range(0, min(end - first, period()), carried, take);
    }
    std::shift_left(ratios_.begin(), ratios_.end(), 2);
  });
}

std::vector<U32> Requantizer::ratios(I32 block) const {
  std::vector<U32> all;
  for (int band = 0; band < bands_; ++band) {
    const U32 word =
        shuffle_in_quad(select(block == 0, ratios_[0], ratios_[1]), turn_ * bands_ + band);
    all.insert(all.end(), {word & 0xFFFF, word >> 16});
  }
  return all;
}

PackedTile requantize(PackedTile slices, const std::vector<U32>& ratios) {
  for (int column = 0; column < slices.columns() / slices.fragment_columns(); ++column) {
    for (int row = 0; row < std::ssize(ratios); ++row) {
      ir::Value& word = slices.fragment(row, column);
      word = reinterpret(shrink_bytes(U32(reinterpret(word, U32::kType)), ratios[row]).ir(),
                         word.type);
    }
  }
  return slices;
}

}  // namespace quark::kernels
