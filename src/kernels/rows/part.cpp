#include "kernels/rows/kernel.h"

namespace quark::lang {
namespace {

void append(Elements& to, const std::vector<F32>& more) {
  to.insert(to.end(), more.begin(), more.end());
}

}  // namespace

Elements RowPart::load(const Argument& input) const {
  const Argument from = as_matrix(input);
  const auto found = kernel_.kept_.find(from.name);
  if (found == kernel_.kept_.end()) {
    const Pointer start = kernel_.start_of(from, kernel_.row_in(kernel_.turn_));
    if (from.extent(1) < kernel_.columns_) {
      const F32 for_all = load_float(start, kernel_.has_row_in(kernel_.turn_));
      return Elements(size(), for_all);
    }
    return load([&](I32 column) { return start + column; });
  }
  Elements values;
  for (int run = 0; run < runs_; ++run) {
    for (int chunk = 0; chunk < kernels::chunks_in(from.dtype, kernel_.layout_.run); ++chunk) {
      append(values,
             load_floats(kernel_.chunk_of(found->second, kernel_.stage_, first_run_ + run, chunk),
                         kChunkBytes / size_of(from.dtype)));
    }
  }
  return values;
}

Elements RowPart::load(const Address& from, Bool guard) const {
  Elements values;
  for (int run = 0; run < runs_; ++run) {
    append(values, load_floats(from(kernel_.column_of(first_run_ + run)), kernel_.layout_.run,
                               is_inside(run) & guard));
  }
  return values;
}

void RowPart::store(const Argument& to, const Elements& values) const {
  const Pointer start = to.output().advanced(kernel_.row_in(kernel_.turn_), to.stride(0));
  store([&](I32 column) { return start + column; }, values);
}

void RowPart::store(const Address& to, const Elements& values, Bool guard) const {
  const int length = kernel_.layout_.run;
  for (int run = 0; run < runs_; ++run) {
    const auto first = values.begin() + run * length;
    store_floats(to(kernel_.column_of(first_run_ + run)), {first, first + length},
                 is_inside(run) & guard);
  }
}

Elements RowPart::masked(Elements values, float outside) const {
  for (int i = 0; i < std::ssize(values); ++i) {
    const I32 run = first_run_ + i / kernel_.layout_.run;
    values[i] = select(kernel_.column_of(run) < kernel_.columns_, values[i], outside);
  }
  return values;
}

int RowPart::size() const { return runs_ * kernel_.layout_.run; }

Bool RowPart::exists(int element) const { return is_inside(element / kernel_.layout_.run); }

I32 RowPart::column_of(int element) const {
  const int length = kernel_.layout_.run;
  return kernel_.column_of(first_run_ + element / length) + element % length;
}

Bool RowPart::is_inside(int run) const {
  return kernel_.has_row_in(kernel_.turn_) &
         (kernel_.column_of(first_run_ + run) < kernel_.columns_);
}

}  // namespace quark::lang
