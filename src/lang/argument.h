#pragma once

#include <string>

#include "lang/memory.h"

namespace quark::lang {

/// A tensor as the copy engine sees it.
struct MappedTensor {
  ir::Value map;
  DType dtype = DType::kBf16;
  bool is_streamed = false;

  /// For data that no kernel soon reads again, so that it does not displace any that one does.
  MappedTensor streamed(bool is = true) const { return {map, dtype, is}; }
};

/// A tensor as a kernel sees it: its layout is known when the kernel is built, and its address when
/// the kernel is launched. Using it makes it a parameter of the kernel. The default is absent.
struct Argument {
  std::string name;
  DType dtype = DType::kF32;
  Shape shape;
  Shape strides;

  explicit operator bool() const { return !name.empty(); }
  /// A negative axis counts from the end.
  int extent(int axis) const;
  int64_t stride(int axis) const;

  Pointer input() const;
  Pointer output() const;
  MappedTensor mapped(const ir::TensorMap& map) const;
  /// As a matrix that is copied in boxes of so many rows, 128 bytes wide.
  MappedTensor mapped_by_rows(int box_rows) const;
};

}  // namespace quark::lang
