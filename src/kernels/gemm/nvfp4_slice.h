// NVFP4 on `mma.sync`: block-scaled where the target has that, and otherwise unpacked to halves.
#pragma once

#include "kernels/gemm/loader.h"
#include "lang/packed_tile.h"

namespace quark::kernels {

/// What a warp holds of its operands for one step along K.
struct Slice {
  lang::PackedTile a{0, 0};
  lang::PackedTile b{0, 0};
  // For NVFP4: the four scales of this lane's row, in each row of fragments.
  std::vector<lang::U32> a_scales;
  std::vector<lang::U32> b_scales;

  void add_slots(lang::Slots& slots);
};

/// 64 elements of each row. The stage's tiles have only the warp's rows, of which A has 16.
Slice load_nvfp4_slice(const Loader::Stage& stage, lang::I32 slice);
/// `a` is A's type, or u8 for NVFP4. The sums must in the end be multiplied by the correction.
void multiply_add_nvfp4(lang::Tile& sum, const Slice& slice, DType a);
float nvfp4_correction(DType a);

}  // namespace quark::kernels
