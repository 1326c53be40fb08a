#include "lang/warp_matrix.h"

#include "lang/kernel.h"

namespace quark::lang {
namespace {

/// `mma.sync` wants an operand's registers side by side: those of a left operand go down its
/// columns, and those of a right one along its rows.
enum class Order : uint8_t { kDown, kAlong };

/// The four fragments of the 16 x 16 block at `row` and `column`.
ir::Values load_block(const SharedTile& from, int row, int column, Order order, bool transposed,
                      Location where) {
  const I32 fast = lane_index() / kFragmentSize % 2;
  const I32 slow = lane_index() / (2 * kFragmentSize);
  const Pointer start = from.row_range(row, kMmaDepth)
                            .chunk_at((order == Order::kDown ? fast : slow) * kFragmentSize +
                                          lane_index() % kFragmentSize,
                                      (order == Order::kDown ? slow : fast) + column / kChunkSize);
  return emit(ir::OpCode::kLoadMatrix, {start.address}, std::vector(4, packed_type(start.dtype)),
              {transposed ? 1 : 0}, where);
}

void place_block(PackedTile& tile, int row, const ir::Values& block, Order order) {
  for (int i = 0; i < 4; ++i) {
    const int down = order == Order::kDown ? i % 2 : i / 2;
    const int along = order == Order::kDown ? i / 2 : i % 2;
    tile.fragment(row / kFragmentSize + down, along) = block[i];
  }
}

PackedTile load_columns(const SharedTile& from, int column, Order order, Location where) {
  PackedTile tile(from.rows, kMmaDepth);
  for (int row = 0; row < from.rows; row += kMmaDepth) {
    place_block(tile, row, load_block(from, row, column, order, false, where), order);
  }
  return tile;
}

}  // namespace

PackedTile load_left(const SharedTile& from, int column, Location where) {
  return load_columns(from, column, Order::kDown, where);
}

PackedTile load_right(const SharedTile& from, int column, Location where) {
  return load_columns(from, column, Order::kAlong, where);
}

PackedTile load_right_transposed(const SharedTile& from, int row, Location where) {
  PackedTile tile(from.columns, kMmaDepth);
  for (int column = 0; column < from.columns; column += kMmaDepth) {
    place_block(tile, column, load_block(from, row, column, Order::kDown, true, where),
                Order::kAlong);
  }
  return tile;
}

void multiply_add(Tile& sum, const PackedTile& left, const PackedTile& right, Location where) {
  for (int column = 0; column < sum.window().column_fragments(); ++column) {
    for (int row = 0; row < sum.window().row_fragments(); row += 2) {
      Tile::Neighbours& upper = sum.fragment(row, column);
      Tile::Neighbours& lower = sum.fragment(row + 1, column);
      ir::Values operands = left.left_operand(row, 0);
      operands.insert(operands.end(), {right.fragment(column, 0), right.fragment(column, 1),
                                       upper[0].ir(), upper[1].ir(), lower[0].ir(), lower[1].ir()});
      const ir::Values results =
          emit(ir::OpCode::kMma, std::move(operands), std::vector(4, F32::kType), {}, where);
      upper = {F32(results[0]), F32(results[1])};
      lower = {F32(results[2]), F32(results[3])};
    }
  }
}

}  // namespace quark::lang
