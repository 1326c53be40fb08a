#include "kernels/gemm/mma.h"

#include "kernels/nvfp4_kernel.h"
#include "lang/warp_matrix.h"

namespace quark::kernels {
namespace {

constexpr int kElements = 2 * kSliceBytes;
/// What unpacking multiplies by, so that even in f16 its factor is finite and its result exact.
constexpr float kUnpackedUnit = 0x1p-7F;

// The order of K is free, as long as both operands agree. A lane takes 8 neighbouring elements of
// each 32, as the pairs (i, i + 4) of four fragments.

PackedTile unpacked(const PackedTile& codes, const std::vector<U32>& scales, DType half) {
  const bool is_f16 = half == DType::kF16;
  PackedTile halves(codes.rows(), kElements);
  for (int row = 0; row < codes.rows() / kFragmentSize; ++row) {
    for (const int column : {0, 1}) {
      const U32 byte = bitcast<U32>(lane_index() / 2 % 2 + column * 2);
      const F32 scale = nvfp4::from_scale_bits(pick_bytes(scales[row], 0, byte),
                                               (is_f16 ? 0x1p14F : 0x1p126F) * kUnpackedUnit);
      const ir::Value factors = pack({scale, scale}, half);
      for (int i = 0; i < 4; ++i) {
        const U32 word = U32(reinterpret(codes.fragment(row, column), U32::kType)) >> 4 * i;
        const U32 pair = (word & 0x00070007) << (is_f16 ? 9 : 6) | (word & 0x00080008) << 12;
        halves.fragment(row, column * 4 + i) =
            multiply_pairs(reinterpret(pair.ir(), factors.type), factors);
      }
    }
  }
  return halves;
}

PackedTile load_halves(const SharedTile& from, I32 slice) {
  PackedTile halves(from.rows, kElements);
  for (int row = 0; row < from.rows / kFragmentSize; ++row) {
    for (const int column : {0, 1}) {
      const I32 chunk = (slice * 2 + column) * kQuadSize + lane_index() % kQuadSize;
      const ir::Values words =
          load_values(from.chunk_at(TileCoord{0, 0}.lane_row(row), chunk), U32::kType, 4);
      for (int i = 0; i < 4; ++i) {
        const U32 pair =
            pick_bytes(U32(words[i / 2]), U32(words[i / 2 + 2]), i % 2 == 0 ? 0x5410 : 0x7632);
        halves.fragment(row, column * 4 + i) = reinterpret(pair.ir(), packed_type(from.base.dtype));
      }
    }
  }
  return halves;
}

std::vector<U32> load_scales(const SharedTile& from, I32 slice) {
  std::vector<U32> words;
  for (int row = 0; row < from.rows / kFragmentSize; ++row)
    words.emplace_back(
        load_values(from.at(TileCoord{0, 0}.lane_row(row), slice * 4), U32::kType, 1)[0]);
  return words;
}

bool is_native(DType a) { return a == DType::kU8 && target().has(ir::Capability::kBlockScaledMma); }

}  // namespace

void Slice::add_slots(Slots& slots) {
  a.add_slots(slots);
  b.add_slots(slots);
  for (std::vector<U32>* scales : {&a_scales, &b_scales}) {
    for (U32& word : *scales) word.add_slots(slots);
  }
}

Slice load_nvfp4_slice(const Loader::Stage& stage, I32 slice) {
  if (is_half(stage[kA].base.dtype))
    return {load_halves(stage[kA], slice),
            load_b(stage[kB], slice),
            {},
            load_scales(stage[kBScales], slice)};
  return {load_a(stage[kA], slice), load_b(stage[kB], slice), load_scales(stage[kAScales], slice),
          load_scales(stage[kBScales], slice)};
}

void multiply_add_nvfp4(Tile& sum, const Slice& slice, DType a) {
  if (is_native(a)) {
    const U32 a_scales = select(lane_index() % 2 == 0, slice.a_scales[0], slice.a_scales[1]);
    return multiply_add_scaled(sum, slice.a, a_scales, slice.b, slice.b_scales);
  }
  const DType half = is_half(a) ? a : DType::kBf16;
  const PackedTile a_halves = is_half(a) ? slice.a : unpacked(slice.a, slice.a_scales, half);
  const PackedTile b_halves = unpacked(slice.b, slice.b_scales, half);
  const int k = slice_columns(half);
  for (int first = 0; first < kElements; first += k)
    multiply_add(sum, a_halves.column_range(first, k), b_halves.column_range(first, k));
}

float nvfp4_correction(DType a) {
  return is_native(a) ? 1 : 1 / (is_half(a) ? kUnpackedUnit : kUnpackedUnit * kUnpackedUnit);
}

}  // namespace quark::kernels
