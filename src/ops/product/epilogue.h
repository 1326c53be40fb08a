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

  int columns = 0;    // Of each window.
  int registers = 0;  // Roughly what a prepared window of 16 rows holds.
  std::function<Finish(const lang::Window&)> prepare;
};

/// Takes an epilogue across a warp's window, preparing as far ahead as `spare_registers` allow.
class EpilogueSweep {
 public:
  EpilogueSweep(const Epilogue& epilogue, const lang::Window& window, int spare_registers);

  /// How many parts the main loop should prepare before it finishes any.
  int parts_ahead() const { return parts_ahead_; }
  void prepare_until(int parts);
  void finish(const lang::Tile& product);

 private:
  const Epilogue& epilogue_;
  lang::Window window_;
  int parts_;
  int parts_ahead_;
  std::vector<Epilogue::Finish> prepared_;
};

}  // namespace quark::ops
