// What becomes of a GEMM's tiles. One epilogue serves every main loop.
#pragma once

#include <functional>
#include <vector>

#include "kernels/language.h"

namespace quark::kernels {

/// A step, or a chain of them. It has two phases, so that a main loop can hide the latency of its
/// loads: `prepare` starts them for a tile, and returns what finishes that tile.
struct Epilogue {
  using Finish = std::function<Tile(const Tile&)>;
  static constexpr int kRows = 16;  // Of each tile, unless `GemmPlan::shares_rows`.

  std::function<Finish(const TileCoord&)> prepare = [](const TileCoord&) {
    return std::identity();
  };
  // Roughly what a prepared tile holds: these, and these more for every 8 columns.
  int registers = 0;
  int registers_per_fragment = 0;
  int narrowing = 1;  // How many columns make one of its result.
  int columns = 0;    // Of each tile. `gemm` sets it.
};

Epilogue operator|(const Epilogue& first, const Epilogue& second);

TileCoord narrowed(const TileCoord& coord, int narrowing);

/// Takes an epilogue across a warp's tile, in parts.
class EpilogueSweep {
 public:
  EpilogueSweep(const Epilogue& epilogue, const TileCoord& coord);

  /// How many prepared parts so many registers hold.
  int parts_within(int registers) const;
  void prepare_until(int parts);
  /// Prepares the rest as far ahead as `spare_registers` allow.
  void finish(const Tile& sum, int spare_registers);
  /// Likewise, for sums that are fetched a part at a time.
  void finish(const std::function<Tile(int row, int column)>& part_at, int spare_registers);

 private:
  int row_of(int part) const;
  int column_of(int part) const;

  const Epilogue& epilogue_;
  TileCoord coord_;
  int rows_;  // Of each part.
  int parts_;
  std::vector<Epilogue::Finish> prepared_;
};

}  // namespace quark::kernels
