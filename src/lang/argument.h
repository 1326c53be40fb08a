#pragma once

#include "lang/memory.h"
#include "quark/lang/argument.h"

namespace quark::lang {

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
