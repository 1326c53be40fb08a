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
  lang::TileCoord coord;
  lang::I32 row;  // Within the block's tile.
  lang::I32 column;
  EpilogueSweep& sweep;  // A loop prepares as much of it as its registers allow.
};

/// Each returns the sums.
lang::Tile multiply_by_wgmma(const WarpJob& job);
lang::Tile multiply_by_mma_sync(const WarpJob& job);
lang::Tile multiply_by_simdgroup(const WarpJob& job);

/// What `mma.sync`'s loop, and then the sums alone, may share with prepared parts of the epilogue.
inline constexpr int kRegistersBesideEpilogue = 176;

}  // namespace quark::kernels
