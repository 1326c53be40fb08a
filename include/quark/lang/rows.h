// A memory-bound kernel that goes over each row of a matrix. quark decides which threads share a
// row, and where the row waits between sweeps, so that it is read from memory once.
#pragma once

#include <functional>
#include <vector>

#include "quark/lang/argument.h"
#include "quark/lang/elements.h"

namespace quark::kernels {
class RowKernel;
}

namespace quark::lang {

/// A few of a thread's runs in the current row. Load all that is needed before storing any, since
/// `ptxas` moves no load above a store.
class RowPart {
 public:
  using Address = std::function<Pointer(I32 column)>;

  RowPart(const kernels::RowKernel& kernel, I32 first_run, int runs)
      : kernel_(kernel), first_run_(first_run), runs_(runs) {}

  /// From one of the kernel's inputs. Outside the matrix there are zeros.
  Elements load(const Argument& input) const;
  Elements load(const Address& from, Bool guard = true) const;
  void store(const Argument& to, const Elements& values) const;
  void store(const Address& to, const Elements& values, Bool guard = true) const;

  /// With `outside` in place of those that lie outside the matrix.
  Elements masked(Elements values, float outside) const;
  /// How many elements it has.
  int size() const;
  I32 column_of(int element) const;
  Bool exists(int element) const;

 private:
  friend class kernels::RowKernel;

  Bool is_inside(int run) const;

  const kernels::RowKernel& kernel_;
  I32 first_run_;
  int runs_;
};

/// All the threads that share a row get the same results from it.
class Row {
 public:
  using Terms = std::function<Elements(const RowPart&)>;

  Row(kernels::RowKernel& kernel, I32 index) : kernel_(kernel), index_(index) {}

  /// Always that of some row of the matrix.
  I32 index() const { return index_; }
  /// Each is a sweep over the row. They may not be in a branch or a loop.
  F32 sum(const Terms& terms) const;
  F32 max(const Terms& terms) const;
  /// The last sweep, which stores the results.
  void finish(const std::function<void(const RowPart&)>& body) const;
  /// True in one thread for each row of the matrix, which can store what is said of that row.
  Bool is_leader() const;

 private:
  kernels::RowKernel& kernel_;
  I32 index_;
};

/// The matrices have dense rows.
struct RowTensors {
  /// The first is [M, N]. The others are [N], or [G, N] with a row for each of G equal groups.
  std::vector<Argument> inputs;
  std::vector<Argument> outputs;  // [M, N]
  std::vector<Argument> tables;   // [*, N]: those that a `RowPart::Address` points into.
  std::vector<Argument> vectors;  // [M]. They are only checked.
};

/// Builds the whole kernel. `body` calls `finish` once.
void for_each_row(const RowTensors& tensors, const std::function<void(const Row&)>& body,
                  Location where = Location::current());

}  // namespace quark::lang
