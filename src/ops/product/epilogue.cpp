#include "ops/product/epilogue.h"

#include <algorithm>

namespace quark::ops {

EpilogueSweep::EpilogueSweep(const Epilogue& epilogue, const lang::Window& window,
                             int spare_registers)
    : epilogue_(epilogue),
      window_(window),
      parts_(window.columns / epilogue.columns),
      parts_ahead_(std::clamp(spare_registers / std::max(1, epilogue.registers * window.rows / 16),
                              0, parts_)) {}

void EpilogueSweep::prepare_until(int parts) {
  const int columns = epilogue_.columns;
  for (int part = static_cast<int>(prepared_.size()); part < std::min(parts, parts_); ++part) {
    prepared_.push_back(epilogue_.prepare(window_.column_range(part * columns, columns)));
  }
}

void EpilogueSweep::finish(const lang::Tile& product) {
  for (int part = 0; part < parts_; ++part) {
    prepare_until(part + std::max(1, parts_ahead_));
    prepared_[part](product.column_range(part * epilogue_.columns, epilogue_.columns));
  }
}

}  // namespace quark::ops
