// Feeding shared memory with `cp.async`, where every thread both copies and computes: sm_80 on.
#pragma once

#include <functional>

#include "lang/matrix.h"
#include "lang/shared_tile.h"
#include "quark/lang/control.h"

namespace quark::lang {

/// Where 8 neighbouring elements lie in global memory. Absent ones read as zeros.
struct Chunk {
  Pointer start;
  Bool is_present;
};

/// A matrix that may exist only as a rule, such as the patches under a convolution.
using Gather = std::function<Chunk(I32 row, I32 column)>;

Gather gather_from(const Matrix& matrix);

/// The block starts to copy the part of `from` whose corner is at `row` and `column`.
void start_copy(const SharedTile& to, const Gather& from, I32 row, I32 column,
                Location where = Location::current());

using StageBody = std::function<void(I32 step, I32 stage)>;

/// Runs `consume` for each step, with the copies that `fill` starts `stages` - 1 steps ahead of it.
void pipelined_loop(I32 steps, int stages, const Carried& carried, const StageBody& fill,
                    const StageBody& consume, Location where = Location::current());

}  // namespace quark::lang
