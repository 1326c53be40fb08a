// A GEMM with an epilogue of your own. It has the main loops and the tile sizes of quark's own.
#pragma once

#include <functional>

#include "quark/lang/tile.h"

namespace quark::lang {

/// 16 rows of the product, which one warp holds.
struct GemmTile {
  Tile sums;
  /// The same place in a tensor that broadcasts to the product, or that has a row for each of some
  /// equal groups of its rows. It is fetched during the main loop, so before any `store`.
  std::function<Tile(const Argument&)> load;
  /// To the same place in a matrix of the product's shape.
  std::function<void(const Argument&, const Tile&)> store;
};

struct GemmOptions {
  int columns = 32;         // Of each tile: 32, 64 or 128.
  bool fast_accum = false;  // As in `Linear`.
};

/// Builds the whole kernel of a [M, K] times the transpose of weight [N, K]. Both are f16, bf16,
/// e4m3 or i8, with rows that start at multiples of 16 bytes. `epilogue` is called several times.
void gemm(const Argument& a, const Argument& weight,
          const std::function<void(const GemmTile&)>& epilogue, const GemmOptions& options = {},
          Location where = Location::current());

}  // namespace quark::lang
