// With few rows no weight is used twice, so weights go straight to registers. A block makes a small
// tile, and its warps divide the depth.
#include <array>

#include "lang/kernel.h"
#include "lang/matrix.h"
#include "lang/sync.h"
#include "lang/warp_matrix.h"
#include "lang/warp_teams.h"
#include "ops/activation_kernel.h"
#include "ops/launch.h"
#include "ops/nvfp4/bits.h"
#include "ops/nvfp4/nvfp4.h"
#include "quark/lang/control.h"

namespace quark::ops {

using namespace lang;
using namespace detail;

namespace {

constexpr int kTileSide = 16;
constexpr int kSlice = 2 * kSliceBytes;  // Elements that share a word of scales.
constexpr int kSlicesPerStep = 4;
constexpr int kStep = kSlicesPerStep * kSlice;
/// What unpacking multiplies by, so that even in f16 its factor is finite and its result exact.
constexpr float kUnpackedUnit = 0x1p-7F;

/// A lane's 8 neighbouring halves in each row of fragments, as the pairs (i, i + 4). The order of
/// the depth is free, as long as both operands agree.
using Octets = std::vector<std::array<ir::Value, 4>>;

/// A step of 16 rows of an NVFP4 matrix.
class Packed {
 public:
  Packed(const Arguments& arguments, const std::string& name, I32 first_row, I32 step)
      : codes_(arguments[name + "_codes"]),
        scales_(arguments[name + "_scales"]),
        window_{first_row, step * (kStep / 2), kTileSide, kStep / 2},
        words_(load_packed({codes_.extent(0), codes_.extent(1),
                            [&](I32 row) {
                              return codes_.input().advanced(row, codes_.stride(0)).as(DType::kI8);
                            }},
                           window_)) {}

  PackedTile slice(int index) const {
    return words_.column_range(index * kSliceBytes, kSliceBytes);
  }

  /// A slice's four, in this lane's row of that fragment.
  U32 scales(I32 fragment, int slice) const {
    const int blocks = 2 * codes_.extent(1) / kNvfp4Block;
    const I32 row = min(window_.lane_row(0) + fragment * kFragmentSize, codes_.extent(0) - 1);
    const I32 block = (window_.column + slice * kSliceBytes) / (kNvfp4Block / 2);
    const Pointer place =
        scales_.input() + scale_index(scales_.shape.size() == 1, row, block, blocks);
    return U32(load_values(place, U32::kType, 1, block < blocks)[0]);
  }

  Octets unpacked(int column, DType half) const {
    const bool is_f16 = half == DType::kF16;
    const U32 byte = bitcast<U32>(lane_index() / 2 % 2 + column % 2 * 2);
    Octets octets(window_.row_fragments());
    for (int row = 0; row < window_.row_fragments(); ++row) {
      const F32 scale = nvfp4::from_scale_bits(pick_bytes(scales(row, column / 2), 0, byte),
                                               (is_f16 ? 0x1p14F : 0x1p126F) * kUnpackedUnit);
      const ir::Value factors = pack({scale, scale}, half);
      const U32 word(reinterpret(words_.fragment(row, column), U32::kType));
      for (int i = 0; i < 4; ++i) {
        const U32 codes = word >> 4 * i;
        const U32 pair = (codes & 0x00070007) << (is_f16 ? 9 : 6) | (codes & 0x00080008) << 12;
        octets[row][i] = multiply_pairs(reinterpret(pair.ir(), factors.type), factors);
      }
    }
    return octets;
  }

 private:
  Argument codes_;
  Argument scales_;
  Window window_;
  PackedTile words_;
};

Octets load_octets(const Argument& a, I32 first_row, I32 first_column) {
  const Window window{first_row, first_column, kTileSide};
  const I32 column = first_column + lane_index() % kQuadSize * 8;
  Octets octets(window.row_fragments());
  for (int fragment = 0; fragment < window.row_fragments(); ++fragment) {
    const I32 row = window.lane_row(fragment);
    const ir::Values words = load_values(a.input().advanced(row, a.stride(0)) + column, U32::kType,
                                         4, (row < a.extent(0)) & (column < a.extent(1)));
    for (int i = 0; i < 4; ++i) {
      const U32 pair =
          pick_bytes(U32(words[i / 2]), U32(words[i / 2 + 2]), i % 2 == 0 ? 0x5410 : 0x7632);
      octets[fragment][i] = reinterpret(pair.ir(), packed_type(a.dtype));
    }
  }
  return octets;
}

void multiply_add(Tile& sum, const Octets& left, const Octets& right) {
  const auto slice_of = [](const Octets& octets, int first) {
    PackedTile slice(kTileSide, 2 * kFragmentSize);
    for (int row = 0; row < std::ssize(octets); ++row) {
      for (const int i : {0, 1}) slice.fragment(row, i) = octets[row][first + i];
    }
    return slice;
  };
  for (const int first : {0, 2})
    lang::multiply_add(sum, slice_of(left, first), slice_of(right, first));
}

/// Returns the unit of what it adds.
float add_step(const Arguments& arguments, Tile& sum, I32 step) {
  const Argument a = arguments["a"];
  const Window& window = sum.window();
  const Packed weight(arguments, "weight", window.column, step);
  const auto left = a ? std::nullopt : std::optional<Packed>({arguments, "a", window.row, step});
  if (left && target().has(ir::Capability::kBlockScaledMma)) {
    for (int slice = 0; slice < kSlicesPerStep; ++slice) {
      multiply_add_scaled(sum, left->slice(slice), left->scales(lane_index() % 2, slice),
                          weight.slice(slice), {weight.scales(0, slice), weight.scales(1, slice)});
    }
    return 1;
  }
  const DType half = a ? a.dtype : DType::kBf16;
  for (int column = 0; column < 2 * kSlicesPerStep; ++column) {
    multiply_add(sum,
                 left ? left->unpacked(column, half)
                      : load_octets(a, window.row, step * kStep + column * (kSlice / 2)),
                 weight.unpacked(column, half));
  }
  return left ? kUnpackedUnit * kUnpackedUnit : kUnpackedUnit;
}

void linear_kernel(const Arguments& arguments, const Activation& activation) {
  const Argument out = arguments["out"];
  const int steps = ceil_div(2 * arguments["weight_codes"].extent(1), kStep);
  const WarpTeams teams{std::min(steps, 8), 1, kTileSide, kTileSide};
  const int row_tiles = ceil_div(out.extent(0), kTileSide);
  set_grid({row_tiles * ceil_div(out.extent(1), kTileSide), 1, 1}, teams.warps() * ir::kWarpSize);
  let_next_kernel_start();
  wait_for_previous_kernel();

  Tile sum = Tile::zeros({block_index() % row_tiles * kTileSide,
                          block_index() / row_tiles * kTileSide, kTileSide, kTileSide});
  float unit = 1;
  for_range(0, ceil_div(steps, teams.teams), carry(sum), [&](I32 round) {
    unit = add_step(arguments, sum, round * teams.teams + teams.team());
  });
  F32 factor = load_float(arguments["weight_global"].input()) * (1 / unit);
  if (const Argument global = arguments["a_global"]) factor = factor * load_float(global.input());
  teams.add_up(sum, shared_buffer(DType::kU8, teams.shared_bytes()), [&](const Tile& total) {
    Tile h = total * factor;
    if (const Argument bias = arguments["bias"])
      h = h + load(grouped_matrix(bias, out.extent(0)), h.window());
    store(output_matrix(out), activate(h, activation));
  });
}

}  // namespace

void detail::launch_kernel(Queue& queue, const Nvfp4Linear& op) {
  const Nvfp4 a = op.a ? Nvfp4() : op.quantized_a;
  launch(queue, "nvfp4_linear", linear_kernel, op.activation,
         {{"a", op.a},
          {"a_codes", a.codes},
          {"a_scales", bits_of(a.scales)},
          {"a_global", a.global_scale},
          {"weight_codes", op.weight.codes},
          {"weight_scales", bits_of(op.weight.scales)},
          {"weight_global", op.weight.global_scale},
          {"bias", op.bias},
          {"out", op.out}});
}

}  // namespace quark::ops
