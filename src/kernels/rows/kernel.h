// The frame of a memory-bound kernel. An op says what to do with a row, in sweeps over it and
// reductions between them. The layout decides which threads do that, and where the row waits.
//
//     RowKernel kernel(layout, {x});
//     kernel.for_each_row([&](I32 row) {
//       const F32 total = kernel.sum([&](const RowPart& part) { return part.load(x); });
//       kernel.last_sweep([&](const RowPart& part) { part.store(out, part.load(x) - total); });
//     });
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "kernels/rows/team.h"
#include "quark/lang/rows.h"

namespace quark::kernels {

/// Launches blocks for several matrices, and runs `body` with each block's number in its own.
void for_each_segment(const RowLayout& layout, const ir::Extents& rows,
                      const std::function<void(int segment, I32 block)>& body);

class RowKernel {
 public:
  using Sweep = std::function<void(const RowPart&)>;

  /// `inputs` are those of the layout's `RowProblem`: [G, N], or if it has no stages also [G, 1].
  /// The second form is for a segment.
  RowKernel(const RowLayout& layout, const std::vector<Argument>& inputs);
  RowKernel(const RowLayout& layout, const std::vector<Argument>& inputs, I32 block);

  /// Some teams get rows that the matrix lacks, and must still take part in reductions.
  void for_each_row(const std::function<void(I32 row)>& body);
  /// The current row's element of a vector, or 0.
  F32 load_for_row(const Argument& vector) const;
  I32 load_int_for_row(const Argument& vector) const;
  void store_for_row(const Argument& vector, F32 value) const;
  Bool is_leader() const { return has_row_in(turn_) & (first_column_ == 0); }

  void sweep(const Carried& carried, const Sweep& body);
  /// Behind it, a later row is fetched into this one's place.
  void last_sweep(const Sweep& body);
  /// In place of that, for a kernel that stores no row.
  void end_row() {
    last_sweep([](const RowPart&) {});
  }
  int last_sweeps() const { return last_sweeps_; }
  Elements reduce(const Elements& own, const Reduction& reduction);
  /// A loop whose body may reduce.
  void repeat(int count, const Carried& carried, const std::function<void(I32)>& body) {
    for_range(0, count, both(carried, carry(*members_)), body);
  }
  /// A sweep that adds up terms over the row.
  F32 sum(const std::function<Elements(const RowPart&)>& terms);
  Elements sums(size_t count, const std::function<std::vector<Elements>(const RowPart&)>& terms);

  /// Makes f32 [teams, N] get each team's sums over its rows, of what `add_to_columns` is given in
  /// the last sweep. Call it before `for_each_row`.
  void sum_columns_into(const Argument& sums);
  void add_to_columns(const Argument& sums, const RowPart& part, const Elements& terms);

 private:
  friend class lang::RowPart;

  /// An input that waits in shared memory. A thread reads only what it copied, so that takes no
  /// barrier.
  struct Kept {
    Argument tensor;
    Pointer room;
    bool is_common;  // It has one row for all.
  };

  struct ColumnSums {
    Argument tensor;
    Elements held;
  };

  void keep(const Argument& input);
  Pointer chunk_of(const Kept& kept, I32 stage, I32 run, int chunk) const;
  void fetch(const Kept& kept, I32 turn, I32 stage, I32 run) const;
  void start_fetching();
  void store_column_sums();

  I32 row_in(I32 turn) const { return turn * layout_.teams(rows_) + team_; }
  Bool has_row_in(I32 turn) const;
  I32 column_of(I32 run) const;
  Pointer start_of(const Argument& input, I32 row) const;

  RowLayout layout_;
  Extent rows_;
  int columns_;
  I32 team_;
  I32 first_column_;  // This thread's.
  std::map<std::string, Kept> kept_;
  std::map<std::string, ColumnSums> column_sums_;
  std::optional<Team> members_;

  I32 turn_ = 0;
  I32 stage_ = 0;
  int last_sweeps_ = 0;
  int first_element_ = 0;  // Of the current part among the thread's, if the sweep is unrolled.
};

}  // namespace quark::kernels
