// What becomes of a product's tiles. One epilogue serves every main loop.
#pragma once

#include <functional>
#include <vector>

#include "lang/tile.h"

namespace quark::ops {

/// An epilogue has two phases, so that a main loop can hide the latency of its loads: `prepare`
/// starts them for a window, and returns what finishes that window's tile.
struct Epilogue {
  using Finish = std::function<void(const lang::Tile& product)>;

  int columns = 0;    // Of each window, which has 16 rows.
  int registers = 0;  // Roughly what a prepared window holds.
  std::function<Finish(const lang::Window&)> prepare;
};

/// Takes an epilogue across a warp's window, in parts of 16 rows.
class EpilogueSweep {
 public:
  EpilogueSweep(const Epilogue& epilogue, const lang::Window& window);

  /// How many prepared parts so many registers hold.
  int parts_within(int registers) const;
  void prepare_until(int parts);
  /// Prepares the rest as far ahead as `spare_registers` allow.
  void finish(const lang::Tile& product, int spare_registers);

 private:
  int row_of(int part) const;
  int column_of(int part) const;

  const Epilogue& epilogue_;
  lang::Window window_;
  int parts_;
  std::vector<Epilogue::Finish> prepared_;
};

}  // namespace quark::ops
