#include "quark/lang/mma.h"

#include <bit>

#include "lang/async_pipeline.h"
#include "lang/kernel.h"
#include "lang/simd_matrix.h"
#include "lang/staged_tile.h"
#include "lang/warp_matrix.h"

namespace quark::lang {
namespace {

constexpr int kSlice = 16;

void check_width(const SharedTile& tile, Location where) {
  const int bytes = tile.columns * size_of(tile.base.dtype);
  expect(bytes >= 32 && bytes <= 1024 && std::has_single_bit(static_cast<unsigned>(bytes)), where,
         "a shared tile's rows must have 32 to 1024 bytes, a power of two, but have {}", bytes);
}

void check_product(const TileCoord& sum, int rows, int depth, const SharedTile& b, Right right,
                   Location where) {
  check_width(b, where);
  expect(is_half(b.base.dtype), where, "a product takes f16 or bf16, but got {}",
         name_of(b.base.dtype));
  const auto [b_rows, b_columns] =
      right == Right::kTransposed ? std::pair(b.columns, b.rows) : std::pair(b.rows, b.columns);
  expect(rows == sum.rows && depth == b_rows && b_columns == sum.columns, where,
         "cannot add the product of {} x {} and {} x {} to {} x {}", rows, depth, b_rows, b_columns,
         sum.rows, sum.columns);
  expect((rows | depth | b_columns) % kSlice == 0, where,
         "a product's sizes must be multiples of 16, but are {}, {} and {}", rows, depth,
         b_columns);
}

/// `a_at` gives so many columns from that one on.
void add_by_simdgroup(Tile& sum, int depth, const std::function<Tile(int first)>& a_at,
                      const SharedTile& b, Right right, Location where) {
  for (int first = 0; first < depth; first += kSlice) {
    const TileCoord coord{first, 0, kSlice, sum.coord().columns};
    const auto transposed = [&](int row, int column) {
      const auto at = [&](int i) {
        return load_float(b.at(coord.lane_column(column) + i, coord.lane_row(row)), true, where);
      };
      return Tile::Neighbours{at(0), at(1)};
    };
    multiply_add(sum, a_at(first),
                 right == Right::kTransposed ? Tile(coord, transposed) : load(b, coord, where),
                 where);
  }
}

void add_by_mma_sync(Tile& sum, int depth, const std::function<PackedTile(int first)>& a_at,
                     const SharedTile& b, Right right, Location where) {
  for (int first = 0; first < depth; first += kSlice) {
    const PackedTile a = a_at(first);
    multiply_add(sum, a,
                 right == Right::kTransposed
                     ? load_b(b, first / kSlice, where)
                     : load_b_transposed(b, first / kSlice, 0, b.columns, where),
                 where);
  }
}

}  // namespace

void start_copy(const SharedTile& to, const Argument& from, I32 row, I32 column, Location where) {
  const Argument matrix = as_matrix(from, where);
  check_width(to, where);
  expect(matrix.dtype == to.base.dtype, where, "cannot copy '{}', which is {}, to a tile of {}",
         from.name, name_of(matrix.dtype), name_of(to.base.dtype));
  expect(has_aligned_rows(matrix) && matrix.extent(1) % to.chunk_columns() == 0, where,
         "the rows of '{}' must be dense, and begin and end at multiples of 16 bytes", from.name);
  expect(geometry().threads % (to.columns / to.chunk_columns()) == 0, where,
         "{} threads cannot share rows of {} columns: set the grid first", geometry().threads,
         to.columns);
  const Gather gather = gather_from(input_matrix(matrix));
  if (target().is_metal()) {
    StagedTile staged(to);
    staged.fetch(gather, row, column, where);
    return staged.publish(where);
  }
  Copies copies;
  copies.add(to, gather, row, column, where);
  copies.start();
}

// On Metal a copy is done when it returns.
void commit_copies(Location where) {
  if (!target().is_metal()) emit(ir::OpCode::kCopyCommit, {}, {}, {}, where);
}

void wait_for_copies(int unfinished, Location where) {
  if (!target().is_metal()) emit(ir::OpCode::kCopyWait, {}, {}, {unfinished}, where);
}

void pipeline(I32 steps, int stages, const Carried& carried,
              const std::function<void(I32, I32)>& fill, const std::function<void(I32, I32)>& use,
              Location where) {
  expect(stages >= 2, where, "a pipeline needs at least 2 stages, but got {}", stages);
  AsyncPipeline ring(stages);
  const auto fill_if_there = [&](I32 step, I32 stage) {
    if_then(step < steps, [&] { fill(step, stage); }, where);
  };
  ring.start([&](int step) { fill_if_there(step, step); }, where);
  for_range(
      0, steps, both(carried, carry(ring)),
      [&](I32 step) {
        ring.wait(where);
        fill_if_there(step + ring.ahead(), ring.spare());
        use(step, ring.stage());
        ring.advance(where);
      },
      where);
  AsyncPipeline::drain(where);
}

void multiply_add(Tile& sum, const SharedTile& a, const SharedTile& b, Right right,
                  Location where) {
  check_width(a, where);
  check_product(sum.coord(), a.rows, a.columns, b, right, where);
  expect(a.base.dtype == b.base.dtype, where, "cannot multiply {} with {}", name_of(a.base.dtype),
         name_of(b.base.dtype));
  if (target().is_metal())
    return add_by_simdgroup(
        sum, a.columns, [&](int first) { return load(a, {0, first, a.rows, kSlice}, where); }, b,
        right, where);
  add_by_mma_sync(
      sum, a.columns, [&](int first) { return load_a(a, first / kSlice, where); }, b, right, where);
}

void multiply_add(Tile& sum, const Tile& a, const SharedTile& b, Right right, Location where) {
  const int depth = a.coord().columns;
  check_product(sum.coord(), a.coord().rows, depth, b, right, where);
  const auto packed = [&](int first) { return pack(a.column_range(first, kSlice), b.base.dtype); };
  if (!target().is_metal()) return add_by_mma_sync(sum, depth, packed, b, right, where);
  add_by_simdgroup(
      sum, depth,
      [&](int first) { return unpack(packed(first), a.coord().column_range(first, kSlice)); }, b,
      right, where);
}

}  // namespace quark::lang
