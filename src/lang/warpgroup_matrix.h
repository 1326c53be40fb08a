// Products on the tensor cores of four warps together, with `wgmma`: Hopper.
//
// Each warp has 16 of a product's 64 rows. The `start_` functions only start a product; products
// finish in order, and their tiles must be left alone until `wait_for_products` says so. Where
// a product has more columns than its right operand, the rest come from that one's spare rows.
#pragma once

#include "lang/packed_tile.h"
#include "lang/shared_tile.h"

namespace quark::lang {

inline constexpr int kWarpgroupRows = 64;
inline constexpr int kWarpsPerWarpgroup = ir::kWarpgroupSize / ir::kWarpSize;
inline constexpr int kRowsPerWarp = kWarpgroupRows / kWarpsPerWarpgroup;

/// sum += left right^T
void start_multiply_add(Tile& sum, const SharedTile& left, const SharedTile& right,
                        Location where = Location::current());
/// left right^T
Tile start_multiply(const Window& window, const PackedTile& left, const SharedTile& right,
                    Location where = Location::current());
Tile start_multiply(const Window& window, const SharedTile& left, const SharedTile& right,
                    Location where = Location::current());
/// sum += left right
void start_multiply_add_untransposed(Tile& sum, const PackedTile& left, const SharedTile& right,
                                     Location where = Location::current());

/// Until at most `unfinished` of the started products are.
void wait_for_products(int unfinished, Location where = Location::current());

}  // namespace quark::lang
