// Pointers, and one thread's loads and stores.
#pragma once

#include <vector>

#include "quark/core/dtype.h"
#include "quark/lang/number.h"

namespace quark::lang {

struct Pointer {
  ir::Value address;
  DType dtype = DType::kU8;
  bool is_input = false;  // What is read through it stays as it is, so equal loads may merge.

  /// `index * stride` elements further on, computed in 64 bits.
  Pointer advanced(I32 index, int64_t stride, Location where = Location::current()) const;
  /// In 32 bits, if the stride is dynamic.
  Pointer advanced(I32 index, const ir::Extent& stride, Location where = Location::current()) const;
  Pointer as(DType other) const { return {address, other, is_input}; }

  friend Pointer operator+(const Pointer& pointer, I32::Operand elements) {
    return pointer.advanced(I32(elements.value), 1, elements.where);
  }
};

Pointer select(Bool condition, const Pointer& if_true, const Pointer& if_false,
               Location where = Location::current());

Pointer shared_buffer(DType dtype, int64_t count, int alignment = 16,
                      Location where = Location::current());

// These move runs of elements in accesses as wide as the run, up to 16 bytes, and need addresses
// aligned to that. Floats convert from and to the pointer's type. A false guard loads zeros.

std::vector<F32> load_floats(const Pointer& from, int count, Bool guard = true,
                             Location where = Location::current());
F32 load_float(const Pointer& from, Bool guard = true, Location where = Location::current());
I32 load_int(const Pointer& from, Location where = Location::current());

void store_floats(const Pointer& to, const std::vector<F32>& values, Bool guard = true,
                  Location where = Location::current());
void store_int(const Pointer& to, I32 value, Bool guard = true,
               Location where = Location::current());

}  // namespace quark::lang
