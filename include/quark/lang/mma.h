// The parts of a tensor-core loop of your own. They work on every target.
#pragma once

#include <functional>

#include "quark/lang/control.h"
#include "quark/lang/shared_tile.h"
#include "quark/lang/tile.h"

namespace quark::lang {

/// The whole block starts to copy the part of a matrix whose corner is at `row` and `column`, with
/// zeros past its edges. The rows of `to` have 32 to 1024 bytes, a power of two. `column` is a
/// multiple of 16 bytes, as is the start of each of the matrix's rows.
void start_copy(const SharedTile& to, const Argument& from, I32 row, I32 column,
                Location where = Location::current());
/// Closes a group of this thread's copies.
void commit_copies(Location where = Location::current());
/// Waits until at most so many of this thread's groups are unfinished. Other threads see the copies
/// only after a `sync_block`.
void wait_for_copies(int unfinished = 0, Location where = Location::current());

/// A loop over `steps` whose operands are fetched ahead, through a ring of at least two `stages`.
/// `fill` starts a step's copies, and `use` reads them. All of the block must call it.
void pipeline(I32 steps, int stages, const Carried& carried,
              const std::function<void(I32 step, I32 stage)>& fill,
              const std::function<void(I32 step, I32 stage)>& use,
              Location where = Location::current());

/// How a product takes its right operand, which is f16 or bf16.
enum class Right : uint8_t { kAsItIs, kTransposed };

/// sum += a b, in one warp. All sizes are multiples of 16.
void multiply_add(Tile& sum, const SharedTile& a, const SharedTile& b, Right right,
                  Location where = Location::current());
/// `a` is first rounded to the type of `b`.
void multiply_add(Tile& sum, const Tile& a, const SharedTile& b, Right right,
                  Location where = Location::current());

}  // namespace quark::lang
