#pragma once

#include "lang/memory.h"
#include "quark/lang/argument.h"

namespace quark::lang {

/// The bounds of a dynamic extent. Smaller ones stay static, since they may mean a broadcast.
inline constexpr int64_t kLeastDynamicExtent = 2;
inline constexpr int64_t kMostDynamicExtent = 1 << 22;

/// What an `Argument` has in place of the launch's number at that index.
constexpr int64_t dynamic_entry(int64_t index) { return -1 - index; }

/// A scalar of the launch, which is its number at that index.
F32 float_parameter(std::string_view name, int index);
I32 int_parameter(std::string_view name, int index);

/// A tensor as TMA sees it.
struct MappedTensor {
  ir::Value map;
  DType dtype = DType::kBf16;
  bool is_streamed = false;

  /// For data that no kernel soon reads again, so that it does not displace any that one does.
  MappedTensor streamed(bool is = true) const { return {map, dtype, is}; }
};

MappedTensor mapped(const Argument& tensor, const ir::TensorMap& map);
/// As a matrix that is copied in boxes of so many rows, 128 bytes wide.
MappedTensor mapped_by_rows(const Argument& matrix, int box_rows);

}  // namespace quark::lang
