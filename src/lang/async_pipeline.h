// Feeding shared memory with `cp.async`, where every thread both copies and computes: sm_80 on.
#pragma once

#include <functional>
#include <vector>

#include "lang/gather.h"
#include "quark/lang/control.h"
#include "quark/lang/shared_tile.h"

namespace quark::lang {

/// Copies that the block has yet to start, an instruction each. A warp's loads from shared memory
/// queue behind them, so a main loop does well to start a few at a time.
class Copies {
 public:
  /// For all the block's threads, or for so many of its last.
  explicit Copies(int threads = 0);

  /// Adds the part of `from` whose corner is at `row` and `column`. Rows of 16 bytes go in pieces
  /// of 4, so they need only be aligned to that.
  void add(const SharedTile& to, const Gather& from, I32 row, I32 column,
           Location where = Location::current());
  /// Starts one of so many equal shares.
  void start(int share = 0, int shares = 1) const;

 private:
  int threads_;
  std::vector<Body> copies_;
};

/// A ring of stages in shared memory, each with one step's operands. All of the block uses it.
/// While a step reads its stage, it fills the spare one for the step that is `ahead()` of it. Past
/// the last step that goes on, with chunks that are absent.
class AsyncPipeline {
 public:
  /// Begins at step 0.
  explicit AsyncPipeline(int stages) : stages_(stages), stage_(0), spare_(stages - 1) {}

  int ahead() const { return stages_ - 1; }
  I32 stage() const { return stage_; }
  I32 spare() const { return spare_; }
  void add_slots(Slots& slots);

  /// Has `fill` start the copies of the first steps, each into the stage of its own number.
  void start(const std::function<void(int step)>& fill, Location where = Location::current()) const;
  /// Waits for the current step's stage.
  void wait(Location where = Location::current()) const;
  /// For when a warp has read its stage and started the spare one's copies. `wait` comes next.
  void advance(Location where = Location::current());
  /// After the last step, lets the stages' memory serve something else.
  static void drain(Location where = Location::current());

 private:
  int stages_;
  I32 stage_;
  I32 spare_;
};

}  // namespace quark::lang
