#include "kernels/gemm/epilogue.h"

#include <algorithm>

namespace quark::kernels {

TileCoord narrowed(const TileCoord& coord, int narrowing) {
  return {coord.row, coord.column / narrowing, coord.rows, coord.columns / narrowing};
}

Epilogue operator|(const Epilogue& first, const Epilogue& second) {
  const auto prepare = [=](const TileCoord& coord) -> Epilogue::Finish {
    return [before = first.prepare(coord),
            after = second.prepare(narrowed(coord, first.narrowing))](const Tile& x) {
      return after(before(x));
    };
  };
  return {prepare, first.registers + second.registers,
          first.registers_per_fragment + second.registers_per_fragment / first.narrowing,
          first.narrowing * second.narrowing, second.columns};
}

EpilogueSweep::EpilogueSweep(const Epilogue& epilogue, const TileCoord& coord)
    : epilogue_(epilogue),
      coord_(coord),
      rows_(std::min(coord.rows, Epilogue::kRows)),
      parts_(coord.rows / rows_ * coord.columns / epilogue.columns) {}

int EpilogueSweep::row_of(int part) const {
  return part * epilogue_.columns / coord_.columns * rows_;
}

int EpilogueSweep::column_of(int part) const { return part * epilogue_.columns % coord_.columns; }

int EpilogueSweep::parts_within(int registers) const {
  const int each =
      epilogue_.registers + epilogue_.registers_per_fragment * epilogue_.columns / kFragmentSize;
  return std::clamp(registers / std::max(1, each), 0, parts_);
}

void EpilogueSweep::prepare_until(int parts) {
  for (int part = static_cast<int>(prepared_.size()); part < std::min(parts, parts_); ++part) {
    prepared_.push_back(epilogue_.prepare(
        {coord_.row + row_of(part), coord_.column + column_of(part), rows_, epilogue_.columns}));
  }
}

void EpilogueSweep::finish(const Tile& sum, int spare_registers) {
  finish(
      [&](int row, int column) {
        return sum.row_range(row, rows_).column_range(column, epilogue_.columns);
      },
      spare_registers);
}

void EpilogueSweep::finish(const std::function<Tile(int, int)>& part_at, int spare_registers) {
  for (int part = 0; part < parts_; ++part) {
    prepare_until(part + std::max(1, parts_within(spare_registers)));
    prepared_[part](part_at(row_of(part), column_of(part)));
  }
}

}  // namespace quark::kernels
