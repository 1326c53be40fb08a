// How the rows of a memory-bound op are dealt out to threads.
//
// A *team* shares a row: some lanes of a warp, a block, or a cluster of blocks. Each member takes
// *runs* of neighbouring elements. A team may take several rows in *turns*.
#pragma once

#include <string_view>
#include <vector>

#include "kernels/language.h"
#include "quark/lang/shared_tile.h"
#include "quark/runtime/tensor.h"

namespace quark::kernels {

/// Whether runs can be copied straight to shared memory.
inline bool is_whole_chunks(DType dtype, int run) {
  return run * size_of(dtype) % kChunkBytes == 0;
}

inline int chunks_in(DType dtype, int run) { return run * size_of(dtype) / kChunkBytes; }

struct RowProblem {
  /// Each tensor is [G, N] or absent, and the first input has all the rows.
  RowProblem(std::string_view name, const std::vector<Tensor>& inputs,
             const std::vector<Tensor>& outputs);

  std::string_view op;
  int rows;
  int columns;
  int run;               // The longest that all the tensors' alignments allow.
  int row_inputs = 0;    // How many have a row for each row,
  int row_bytes = 0;     // and their bytes in a column that can be kept in shared memory.
  int other_inputs = 0;  // How many do not,
  int common_bytes = 0;  // and such bytes of those that have one row for all.
  bool rereads = true;   // Whether it goes over a row more than once.
  int column_sums = 0;   // How many sums it keeps for each column, over a team's rows.
};

struct RowLayout {
  int run = 1;
  int runs = 1;     // Of each thread, in a row.
  int threads = 1;  // Of a team, in each of its blocks.
  int blocks = 1;   // Of a team.
  bool is_cluster = false;
  int turns = 1;
  /// How many of a team's rows are in shared memory or on their way there. With none, a short row
  /// stays in registers, and a long one is read again.
  int stages = 0;
  bool is_unrolled = true;
  bool holds_column_sums = false;  // In registers.
  bool retains_input = false;      // In the L2 cache, in preference to the output.
  int resident = 1;                // Blocks that a multiprocessor should hold.

  bool operator==(const RowLayout&) const = default;

  /// For ops that reduce rows.
  static RowLayout choose(const RowProblem& problem, const ir::Target& target);
  /// For those that do not.
  static RowLayout elementwise(const RowProblem& problem);
  /// One turn, in whole warps of one block.
  static RowLayout within_block(const RowProblem& problem);

  int teams_per_block() const;
  int block_threads() const { return teams_per_block() * threads; }
  ir::Extent teams(const ir::Extent& rows) const { return divide_up(rows, turns); }
  ir::Extent grid(const ir::Extent& rows) const {
    return divide_up(teams(rows), teams_per_block()) * blocks;
  }
  /// How many runs a thread loads before it uses any.
  int batch() const { return stages > 0 ? 2 : 4; }
};

}  // namespace quark::kernels
