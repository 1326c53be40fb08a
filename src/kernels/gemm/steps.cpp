#include "kernels/gemm/steps.h"

#include <algorithm>

#include "kernels/gemm/weight_rows.h"

namespace quark::kernels {
namespace {

Epilogue combine(const Source& source,
                 const std::function<Tile(const Tile&, const Tile&)>& function) {
  if (!source.load) return {};
  const auto prepare = [=](const TileCoord& coord) -> Epilogue::Finish {
    return [=, operand = source.load(coord)](const Tile& x) { return function(x, operand); };
  };
  return {.prepare = prepare, .registers_per_fragment = source.registers_per_fragment};
}

}  // namespace

Source grouped(const Argument& matrix, const Extent& rows) {
  if (!matrix) return {};
  const Extent each = rows / matrix.size(0);
  if (matrix.size(0) != 1 && (!each.is_static() || each.most() % Epilogue::kRows != 0)) {
    return {
        [=](const TileCoord& coord) { return load_own_rows(grouped_matrix(matrix, rows), coord); },
        kAllRows};
  }
  const auto load_one_row = [=](const TileCoord& coord) {
    const Matrix all = grouped_matrix(matrix, rows);
    const Pointer start = all.start_of(min(coord.row, rows - 1));
    return load({rows, all.columns, [&](I32) { return start; }}, coord);
  };
  return {load_one_row, kOneRow};
}

Source swizzled(const Argument& matrix) {
  if (!matrix) return {};
  return {[=](const TileCoord& coord) { return load_swizzled(input_matrix(matrix), coord); },
          kAllRows};
}

Epilogue multiply(const Source& factors) {
  return combine(factors, [](const Tile& x, const Tile& y) { return x * y; });
}

Epilogue add(const Source& terms, F32 factor) {
  return combine(terms, [=](const Tile& x, const Tile& y) { return x + y * factor; });
}

Epilogue apply(const Epilogue::Finish& function) {
  return {.prepare = [=](const TileCoord&) { return function; }};
}

Epilogue store(const Argument& matrix) {
  if (!matrix) return {};
  return apply([=](const Tile& x) {
    store(output_matrix(matrix), x);
    return x;
  });
}

Epilogue store_swizzled(const Argument& matrix) {
  return apply([=](const Tile& x) {
    lang::store_swizzled(output_matrix(matrix), x);
    return x;
  });
}

Epilogue scatter(const std::function<Matrix()>& matrix) {
  return {.prepare = [=](const TileCoord& coord) -> Epilogue::Finish {
    return [to = Destination(matrix(), coord)](const Tile& x) {
      to.store(x);
      return x;
    };
  }};
}

Epilogue glu(const Epilogue& first_half, const Epilogue& second_half) {
  const auto prepare = [=](const TileCoord& both) -> Epilogue::Finish {
    const TileCoord coord = narrowed(both, 2);
    return [coord, first = first_half.prepare(coord),
            second = second_half.prepare(coord)](const Tile& x) {
      const Tile gate = first(x.column_range(0, kGluRun));
      const Tile gated = gate * second(x.column_range(kGluRun, kGluRun));
      return Tile::from_registers(coord, gated.registers());
    };
  };
  return {.prepare = prepare,
          .registers = std::max(first_half.registers, second_half.registers),
          .registers_per_fragment =
              (first_half.registers_per_fragment + second_half.registers_per_fragment) / 2,
          .narrowing = 2};
}

}  // namespace quark::kernels
