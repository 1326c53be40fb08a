#include "ops/product/epilogue.h"

#include <algorithm>

namespace quark::ops {

constexpr int kRows = 16;

EpilogueSweep::EpilogueSweep(const Epilogue& epilogue, const lang::Window& window)
    : epilogue_(epilogue),
      window_(window),
      parts_(window.rows / kRows * window.columns / epilogue.columns) {}

int EpilogueSweep::row_of(int part) const {
  return part * epilogue_.columns / window_.columns * kRows;
}

int EpilogueSweep::column_of(int part) const { return part * epilogue_.columns % window_.columns; }

int EpilogueSweep::parts_within(int registers) const {
  return std::clamp(registers / std::max(1, epilogue_.registers), 0, parts_);
}

void EpilogueSweep::prepare_until(int parts) {
  for (int part = static_cast<int>(prepared_.size()); part < std::min(parts, parts_); ++part) {
    prepared_.push_back(epilogue_.prepare(
        {window_.row + row_of(part), window_.column + column_of(part), kRows, epilogue_.columns}));
  }
}

void EpilogueSweep::finish(const lang::Tile& product, int spare_registers) {
  for (int part = 0; part < parts_; ++part) {
    prepare_until(part + std::max(1, parts_within(spare_registers)));
    prepared_[part](
        product.row_range(row_of(part), kRows).column_range(column_of(part), epilogue_.columns));
  }
}

}  // namespace quark::ops
