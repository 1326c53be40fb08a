// Products on one warp's tensor cores, with `mma.sync`: sm_80 on.
#pragma once

#include "lang/packed_tile.h"
#include "lang/shared_tile.h"

namespace quark::lang {

/// One instruction takes a slice: so many bytes of each row of both operands.
inline constexpr int kSliceBytes = 32;

constexpr int slice_columns(DType dtype) { return kSliceBytes / size_of(dtype); }

/// One slice of all rows, as either operand of `multiply_add`.
PackedTile load_left(const SharedTile& from, I32 slice, Location where = Location::current());
PackedTile load_right(const SharedTile& from, I32 slice, Location where = Location::current());
/// Of halves, one slice of the transpose: all columns of 16 rows, or so many from `first` on.
PackedTile load_right_transposed(const SharedTile& from, I32 slice,
                                 Location where = Location::current());
PackedTile load_right_transposed(const SharedTile& from, I32 slice, I32 first, int columns,
                                 Location where = Location::current());

/// sum += left right^T, for a slice of floats.
void multiply_add(Tile& sum, const PackedTile& left, const PackedTile& right,
                  Location where = Location::current());

/// Likewise for 16 rows of NVFP4, held as bytes, with scales as `kMmaScaled` has them: a word for
/// the left operand, and one for each row of the right one's fragments. sm_120a alone.
void multiply_add_scaled(Tile& sum, const PackedTile& left, U32 left_scales,
                         const PackedTile& right, const std::vector<U32>& right_scales,
                         Location where = Location::current());

/// A short sum of products, in the form that the tensor cores add fastest: f16 for operands of f16,
/// integers for i8, and otherwise f32. The sums must stay within 65504 in f16, and 2^22 for i8.
class Run {
 public:
  Run(const Window& window, DType operands);

  void multiply_add(const PackedTile& left, const PackedTile& right,
                    Location where = Location::current());
  /// factor * sum + shift. For i8, all may be off by the same amount, up to `factor`, unless that
  /// is 1.
  Tile total(float factor = 1, float shift = 0) const;

 private:
  size_t index(int row, int column) const { return (column * window_.row_fragments() + row) / 2; }

  Window window_;
  DType operands_;
  std::vector<ir::Values> sums_;  // For each two fragments above each other.
};

}  // namespace quark::lang
