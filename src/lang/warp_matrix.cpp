#include "lang/warp_matrix.h"

#include <algorithm>
#include <bit>

#include "lang/kernel.h"
#include "lang/sync.h"
#include "quark/lang/math.h"

namespace quark::lang {
namespace {

/// `mma.sync` wants an operand's registers side by side: those of A go down its
/// columns, and those of B along its rows.
enum class Order : uint8_t { kDown, kAlong };

constexpr int kBlockRows = 2 * kFragmentSize;

/// Integers that are added to its bits are added to it, which saves their slow conversion.
constexpr float kIntegerZero = 0x1.8p23F;

/// Where this lane points, for the four fragments of one slice of 16 rows.
I32 offset_of(const SharedTile& tile, I32 slice, Order order) {
  const I32 fast = lane_index() / kFragmentSize % 2;
  const I32 slow = lane_index() / kBlockRows;
  return tile.offset_of(
      (order == Order::kDown ? fast : slow) * kFragmentSize + lane_index() % kFragmentSize,
      (order == Order::kDown ? slow : fast) + slice * 2);
}

ir::Values load_fragments(const Pointer& start, bool transposed, Location where) {
  return emit(ir::OpCode::kLoadMatrix, {start.address}, std::vector(4, packed_type(start.dtype)),
              {transposed ? 1 : 0}, where);
}

ir::Values load_block(const SharedTile& from, I32 row, I32 slice, Order order, bool transposed,
                      Location where) {
  const Pointer rows = from.row_range(row, kBlockRows).base;
  return load_fragments(rows + offset_of(from, slice, order), transposed, where);
}

void place_block(PackedTile& tile, int row, const ir::Values& block, Order order) {
  for (int i = 0; i < 4; ++i) {
    const int down = order == Order::kDown ? i % 2 : i / 2;
    const int along = order == Order::kDown ? i / 2 : i % 2;
    tile.fragment(row / kFragmentSize + down, along) = block[i];
  }
}

PackedTile load_slice(const SharedTile& from, I32 slice, Order order, Location where) {
  PackedTile tile(from.rows, slice_columns(from.base.dtype), size_of(from.base.dtype));
  for (int row = 0; row < from.rows; row += kBlockRows) {
    place_block(tile, row, load_block(from, row, slice, order, false, where), order);
  }
  return tile;
}

/// Adds to the sums of the fragment at `row` and `column`, and of the one below it.
ir::Values mma(const ir::Values& sums, const PackedTile& a, int row, const PackedTile& b,
               int column, Location where, const ir::Values& scales = {}) {
  ir::Values operands = a.a_operand(row, 0);
  operands.insert(operands.end(), {b.fragment(column, 0), b.fragment(column, 1)});
  operands.insert(operands.end(), sums.begin(), sums.end());
  operands.insert(operands.end(), scales.begin(), scales.end());
  return emit(scales.empty() ? ir::OpCode::kMma : ir::OpCode::kMmaScaled, std::move(operands),
              std::vector(sums.size(), sums[0].type), {}, where);
}

void update_sums(Tile& sum,
                 const std::function<ir::Values(const ir::Values&, int row, int column)>& next) {
  for (int column = 0; column < sum.coord().column_fragments(); ++column) {
    for (int row = 0; row < sum.coord().row_fragments(); row += 2) {
      Tile::Neighbours& upper = sum.fragment(row, column);
      Tile::Neighbours& lower = sum.fragment(row + 1, column);
      const ir::Values results =
          next({upper[0].ir(), upper[1].ir(), lower[0].ir(), lower[1].ir()}, row, column);
      upper = {F32(results[0]), F32(results[1])};
      lower = {F32(results[2]), F32(results[3])};
    }
  }
}

ir::Values zero_sums(DType operands) {
  if (operands == DType::kF16) return ir::Values(2, reinterpret(U32(0).ir(), ir::Type::kF16x2));
  return ir::Values(
      4, operands == DType::kI8 ? I32(std::bit_cast<int32_t>(kIntegerZero)).ir() : F32(0).ir());
}

}  // namespace

PackedTile load_a(const SharedTile& from, I32 slice, Location where) {
  return load_slice(from, slice, Order::kDown, where);
}

SliceOffsets offsets_of_a(const SharedTile& tile) {
  SliceOffsets offsets;
  for (int slice = 0; slice < tile.columns / slice_columns(tile.base.dtype); ++slice)
    offsets.push_back(shuffle_in_quad(offset_of(tile, slice, Order::kDown), lane_index()));
  return offsets;
}

PackedTile load_a(const SharedTile& from, const SliceOffsets& offsets, Location where) {
  PackedTile tile(kBlockRows, from.columns, size_of(from.base.dtype));
  for (int slice = 0; slice < std::ssize(offsets); ++slice) {
    const ir::Values block = load_fragments(from.base + offsets[slice], false, where);
    for (int i = 0; i < 4; ++i) tile.fragment(i % 2, 2 * slice + i / 2) = block[i];
  }
  return tile;
}

PackedTile load_b(const SharedTile& from, I32 slice, Location where) {
  return load_slice(from, slice, Order::kAlong, where);
}

PackedTile load_b_transposed(const SharedTile& from, I32 slice, I32 first, int columns,
                             Location where) {
  PackedTile tile(columns, kBlockRows);
  for (int column = 0; column < columns; column += kBlockRows) {
    const ir::Values block =
        load_block(from, slice * kBlockRows, first / kBlockRows + column / kBlockRows, Order::kDown,
                   true, where);
    place_block(tile, column, block, Order::kAlong);
  }
  return tile;
}

void multiply_add(Tile& sum, const PackedTile& a, const PackedTile& b, Location where) {
  update_sums(sum, [&](const ir::Values& sums, int row, int column) {
    return mma(sums, a, row, b, column, where);
  });
}

void multiply_add(IntegerTile& sum, const PackedTile& a, const PackedTile& b, Location where) {
  auto next = sum.registers.begin();
  for (int column = 0; column < sum.coord.column_fragments(); ++column) {
    for (int row = 0; row < sum.coord.row_fragments(); row += 2)
      next = std::ranges::copy(mma({next, next + 4}, a, row, b, column, where), next).out;
  }
}

void multiply_add_scaled(Tile& sum, const PackedTile& a, U32 a_scales, const PackedTile& b,
                         const std::vector<U32>& b_scales, Location where) {
  update_sums(sum, [&](const ir::Values& sums, int row, int column) {
    return mma(sums, a, row, b, column, where, {a_scales.ir(), b_scales.at(column).ir()});
  });
}

Run::Run(const TileCoord& coord, DType operands)
    : coord_(coord),
      operands_(operands),
      sums_(index(0, coord.column_fragments()), zero_sums(operands)) {}

void Run::multiply_add(const PackedTile& a, const PackedTile& b, Location where) {
  for (int column = 0; column < coord_.column_fragments(); ++column) {
    for (int row = 0; row < coord_.row_fragments(); row += 2) {
      ir::Values& sums = sums_[index(row, column)];
      sums = mma(sums, a, row, b, column, where);
    }
  }
}

void Run::add_slots(Slots& slots) {
  for (ir::Values& sums : sums_) {
    for (ir::Value& sum : sums) slots.push_back(&sum);
  }
}

Tile Run::total(F32 factor, float shift) const {
  const F32 offset = operands_ == DType::kI8 ? shift - kIntegerZero * factor : shift;
  const auto finish = [&](ir::Value sum) {
    const F32 number(reinterpret(sum, F32::kType));
    return operands_ != DType::kI8 && shift == 0 ? number * factor : fma(number, factor, offset);
  };
  return {coord_, [&](int row, int column) {
            const ir::Values& sums = sums_[index(row, column)];
            const size_t below = row % 2;
            const ir::Values pair = operands_ == DType::kF16
                                        ? values_of(unpack(sums[below]))
                                        : ir::Values{sums[2 * below], sums[2 * below + 1]};
            return Tile::Neighbours{finish(pair[0]), finish(pair[1])};
          }};
}

}  // namespace quark::lang
