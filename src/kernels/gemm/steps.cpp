#include "kernels/gemm/steps.h"

#include <algorithm>

#include "kernels/gemm/weight_rows.h"

namespace quark::kernels {

using namespace lang;

namespace {

Epilogue combine(const Source& source,
                 const std::function<Tile(const Tile&, const Tile&)>& function) {
  if (!source.load) return {};
  const auto prepare = [=](const Window& window) -> Epilogue::Finish {
    return [=, operand = source.load(window)](const Tile& x) { return function(x, operand); };
  };
  return {.prepare = prepare, .registers_per_fragment = source.registers_per_fragment};
}

}  // namespace

Source grouped(const Argument& matrix, int rows) {
  if (!matrix) return {};
  if (matrix.extent(0) > 1 && rows / matrix.extent(0) % Epilogue::kRows != 0) {
    return {[=](const Window& window) { return load(grouped_matrix(matrix, rows), window); },
            kAllRows};
  }
  const auto load_one_row = [=](const Window& window) {
    const Matrix all = grouped_matrix(matrix, rows);
    const Pointer start = all.start_of(min(window.row, rows - 1));
    return load({rows, all.columns, [&](I32) { return start; }}, window);
  };
  return {load_one_row, kOneRow};
}

Epilogue multiply(const Source& factors) {
  return combine(factors, [](const Tile& x, const Tile& y) { return x * y; });
}

Epilogue add(const Source& terms, float factor) {
  return combine(terms, [=](const Tile& x, const Tile& y) { return x + y * factor; });
}

Epilogue apply(const Epilogue::Finish& function) {
  return {.prepare = [=](const Window&) { return function; }};
}

Epilogue store(const Argument& matrix) {
  if (!matrix) return {};
  return apply([=](const Tile& x) {
    lang::store(output_matrix(matrix), x);
    return x;
  });
}

Epilogue scatter(const std::function<Matrix()>& matrix) {
  return {.prepare = [=](const Window& window) -> Epilogue::Finish {
    return [to = Destination(matrix(), window)](const Tile& x) {
      to.store(x);
      return x;
    };
  }};
}

Epilogue glu(const Epilogue& first_half, const Epilogue& second_half) {
  const auto prepare = [=](const Window& both) -> Epilogue::Finish {
    const Window window = narrowed(both, 2);
    return
        [first = first_half.prepare(window), second = second_half.prepare(window)](const Tile& x) {
          const Tile gate = first(x.column_range(0, kGluRun));
          return gate * second(x.column_range(kGluRun, kGluRun));
        };
  };
  return {.prepare = prepare,
          .registers = std::max(first_half.registers, second_half.registers),
          .registers_per_fragment =
              (first_half.registers_per_fragment + second_half.registers_per_fragment) / 2,
          .narrowing = 2};
}

}  // namespace quark::kernels
