// MMAs on one warp's tensor cores, with `mma.sync`: sm_80 on.
#pragma once

#include "lang/packed_tile.h"
#include "quark/lang/shared_tile.h"

namespace quark::lang {

/// One instruction takes a slice: so many bytes of each row of both operands.
inline constexpr int kSliceBytes = 32;

constexpr int slice_columns(DType dtype) { return kSliceBytes / size_of(dtype); }

/// One slice of all rows, as either operand of `multiply_add`.
PackedTile load_a(const SharedTile& from, I32 slice, Location where = Location::current());
PackedTile load_b(const SharedTile& from, I32 slice, Location where = Location::current());
/// Where this lane points for each slice, in tiles of that width. ptxas cannot see what they are,
/// so it keeps them in registers, and does not compute them again in every turn of a loop.
using SliceOffsets = std::vector<I32>;
SliceOffsets offsets_of_a(const SharedTile& tile);
/// All the slices of 16 rows.
PackedTile load_a(const SharedTile& from, const SliceOffsets& offsets,
                  Location where = Location::current());
/// Of halves, one slice of the transpose: so many columns of 16 rows, from `first` on.
PackedTile load_b_transposed(const SharedTile& from, I32 slice, I32 first, int columns,
                             Location where = Location::current());

/// sum += a b^T, for a slice.
void multiply_add(Tile& sum, const PackedTile& a, const PackedTile& b,
                  Location where = Location::current());

void multiply_add(IntegerTile& sum, const PackedTile& a, const PackedTile& b,
                  Location where = Location::current());

/// Likewise for 16 rows of NVFP4, held as bytes, with scales as `kMmaScaled` has them: a word for
/// A, and one for each row of B's fragments. sm_120a alone.
void multiply_add_scaled(Tile& sum, const PackedTile& a, U32 a_scales, const PackedTile& b,
                         const std::vector<U32>& b_scales, Location where = Location::current());

/// A short sum of products, in the form that the tensor cores add fastest: f16 for operands of f16,
/// integers for i8, and otherwise f32. The sums must stay within 65504 in f16, and 2^22 for i8.
class Run {
 public:
  Run(const TileCoord& coord, DType operands);

  void multiply_add(const PackedTile& a, const PackedTile& b, Location where = Location::current());
  /// factor * sum + shift. For i8, all may be off by the same amount, up to `factor`, unless that
  /// is 1.
  Tile total(F32 factor = 1, float shift = 0) const;
  void add_slots(Slots& slots);

 private:
  size_t index(int row, int column) const { return (column * coord_.row_fragments() + row) / 2; }

  TileCoord coord_;
  DType operands_;
  std::vector<ir::Values> sums_;  // For each two fragments above each other.
};

}  // namespace quark::lang
