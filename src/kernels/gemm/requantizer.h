// How a GEMM takes an A of i8, as kernels/row_parts.h defines it.
//
// Scaling each block's sums instead would take a second set of accumulators, and work for each
// column of the tile. This takes the same few instructions however wide the tile is.
#pragma once

#include <array>
#include <functional>
#include <vector>

#include "kernels/language.h"
#include "lang/packed_tile.h"

namespace quark::kernels {

struct BlockScales {
  Argument scales;
  std::function<I32(I32 row)> row_of;  // If A's rows are gathered.
};

/// For a warp's rows. The four lanes that share a row divide its ratios: each holds those of
/// another band of 16 rows, or if there are fewer bands, of another K iteration.
class Requantizer {
 public:
  /// `first_iteration` is the job's, among those of all of K.
  Requantizer(const BlockScales& scales, const TileCoord& coord, I32 first_iteration);

  /// The iterations whose ratios lie side by side in a quad, and the most that it holds.
  int period() const { return kQuadSize / bands_; }
  int most_iterations() const { return (bands_ == 1 ? 8 : 4) * period(); }

  /// Makes the ratios of the job's iterations from `first` on. Loads within the main loop would
  /// wait for the epilogue's too.
  void load(I32 first, int iterations);
  /// A loop over the next of the iterations that are loaded. It may call `ratios`. It can be
  /// unrolled if they are whole periods.
  void for_iterations(I32 begin, I32 end, bool is_unrolled, const Carried& carried,
                      const std::function<void(I32)>& body);
  /// Of that one of the iteration's two blocks, for each row of fragments.
  std::vector<U32> ratios(I32 block) const;
  /// What to multiply the sums by.
  Tile units() const;

 private:
  /// Of one block: that row's scale in the low half, and in the high that of the row 8 below.
  U32 load_scales(I32 upper_row, I32 block) const;

  const BlockScales& scales_;
  TileCoord coord_;
  int blocks_;
  int bands_;
  I32 own_iteration_;
  I32 turn_;                     // Within the period.
  std::vector<F32> units_;       // For each row of fragments: its largest scale.
  std::array<F32, 2> inverses_;  // For this lane's band's upper row and its lower.
  std::vector<U32> ratios_;  // In 256ths: a word for each block, and in it 16 bits for each row.
};

/// Takes slices of A as it is stored to numbers of i8 in its rows' units.
PackedTile requantize(PackedTile slices, const std::vector<U32>& ratios);

}  // namespace quark::kernels
