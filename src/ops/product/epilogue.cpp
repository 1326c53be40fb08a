#include "ops/product/epilogue.h"

#include <algorithm>

namespace quark::ops {

EpilogueSweep::EpilogueSweep(const Epilogue& epilogue, const lang::Window& window,
                             int spare_registers)
    : epilogue_(epilogue), window_(window) {
  const int ahead = spare_registers / std::max(1, epilogue.registers * window.rows / 16);
  for (int i = 0; i < ahead; ++i) prepare_next();
}

void EpilogueSweep::finish(const lang::Tile& product) {
  for (int first = 0; first < window_.columns; first += epilogue_.columns) {
    if (prepared_.empty()) prepare_next();
    prepared_.front()(product.column_range(first, epilogue_.columns));
    prepared_.pop_front();
    prepare_next();
  }
}

void EpilogueSweep::prepare_next() {
  if (prepared_columns_ == window_.columns) return;
  prepared_.push_back(
      epilogue_.prepare(window_.column_range(prepared_columns_, epilogue_.columns)));
  prepared_columns_ += epilogue_.columns;
}

}  // namespace quark::ops
