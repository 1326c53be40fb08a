// The loops over K, one for each kind of tensor-core instruction. Each takes any loader.
#pragma once

#include "kernels/gemm/epilogue.h"
#include "kernels/gemm/loader.h"

namespace quark::kernels {

/// One warp's part of a job.
struct WarpJob {
  const GemmPlan& plan;
  Loader& loader;
  int iterations;
  TileCoord coord;
  I32 row;  // Within the block's tile.
  I32 column;
  EpilogueSweep& sweep;      // A loop prepares as much of it as its registers allow.
  Requantizer* requantizer;  // Null unless the problem `requantizes`.
};

/// Each returns the sums.
Tile multiply_by_wgmma(const WarpJob& job);
Tile multiply_by_mma_sync(const WarpJob& job);
Tile multiply_by_simdgroup(const WarpJob& job);

/// What a warp holds of its operands for one step along K.
struct Slice {
  PackedTile a{0, 0};
  PackedTile b{0, 0};
  // For NVFP4: the four scales of this lane's row, in each row of fragments.
  std::vector<U32> a_scales;
  std::vector<U32> b_scales;

  void add_slots(Slots& slots);
};

/// NVFP4 is block-scaled where the target has that, and otherwise unpacked to halves. A slice is 64
/// elements of each row. The stage's tiles have only the warp's rows, of which A has 16.
Slice load_nvfp4_slice(const Loader::Stage& stage, I32 slice);
/// `a` is A's type, or u8 for NVFP4. The sums must in the end be multiplied by the correction.
void multiply_add_nvfp4(Tile& sum, const Slice& slice, DType a);
float nvfp4_correction(DType a);

/// What `mma.sync`'s loop, and then the sums alone, may share with prepared parts of the epilogue.
inline constexpr int kRegistersBesideEpilogue = 176;

}  // namespace quark::kernels
