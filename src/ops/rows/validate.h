#pragma once

#include "ops/validate.h"

namespace quark::ops {

/// For ops on the rows of an [M, N] matrix, which may be empty.
class RowValidator : public Validator {
 public:
  RowValidator(std::string_view op, const Device& device, std::string_view name,
               const Tensor& first)
      : Validator(op, device, /*allows_empty=*/true) {
    required(name, first).any_float().shape({kAny, kAny}).contiguous(1);
    rows = first.extent(0);
    columns = first.extent(1);
  }

  void matrix(std::string_view name, const Tensor& tensor) const {
    required(name, tensor);
    optional_matrix(name, tensor);
  }
  void optional_matrix(std::string_view name, const Tensor& tensor) const {
    optional(name, tensor).any_float().shape({rows, columns}).contiguous(1);
  }
  /// Optional [G, N].
  void groups(std::string_view name, const Tensor& tensor) const { groups(name, tensor, columns); }
  void groups(std::string_view name, const Tensor& tensor, int64_t width) const {
    optional(name, tensor).any_float().shape({kAny, width}).contiguous(1).divides_rows(rows);
  }
  void one_row(std::string_view name, const Tensor& tensor) const {
    optional(name, tensor).any_float().shape({1, columns}).contiguous(1);
  }

  bool is_empty() const { return rows == 0 || columns == 0; }

  int64_t rows;
  int64_t columns;
};

}  // namespace quark::ops
