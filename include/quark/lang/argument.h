#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "quark/core/shape.h"
#include "quark/lang/pointer.h"

namespace quark::lang {

/// A tensor as a kernel sees it: its layout is known when the kernel is built, and its address when
/// the kernel is launched. Using it makes it a parameter of the kernel. The default is absent.
struct Argument {
  std::string name;
  DType dtype = DType::kF32;
  Shape shape;
  Shape strides;
  int alignment = 16;            // Of its address, in bytes. No more than 16 is known.
  bool is_written = false;       // If set, `input` gives no more than `output` does.
  std::optional<Pointer> start;  // If it is a part of a tensor, or lies in shared memory.

  explicit operator bool() const { return !name.empty(); }
  /// A negative axis counts from the end.
  int extent(int axis) const;
  int64_t stride(int axis) const;
  /// For quark's own ops, in which an extent or a stride may be dynamic. `shape` or `strides` then
  /// has a negative entry, and the two functions above throw.
  ir::Extent size(int axis) const;
  ir::Extent step(int axis) const;

  /// One index along the first axis, without that axis.
  Argument at(I32 index, Location where = Location::current()) const;

  /// For a tensor that the kernel does not write, or writes only after its last read.
  Pointer input() const;
  Pointer output() const;
};

/// A launch's tensors, by name.
class Arguments {
 public:
  explicit Arguments(std::function<Argument(std::string_view)> find) : find_(std::move(find)) {}

  /// Absent if the tensor is.
  Argument operator[](std::string_view name) const { return find_(name); }

 private:
  std::function<Argument(std::string_view)> find_;
};

}  // namespace quark::lang
