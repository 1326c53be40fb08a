// Steps to chain into an `Epilogue`. One whose operand is absent does nothing.
#pragma once

#include <functional>

#include "kernels/gemm/epilogue.h"

namespace quark::kernels {

/// An operand of a step, a tile at a time.
struct Source {
  std::function<Tile(const TileCoord&)> load;  // Null if it is absent.
  int registers_per_fragment = 0;              // As in `Epilogue`.
};

/// What a loaded tile takes, if all its rows are one, and if they differ.
inline constexpr int kOneRow = 2;
inline constexpr int kAllRows = 4;

/// A matrix with a row for each equal group of the result's `rows`: from one in all to one for
/// each.
Source grouped(const Argument& matrix, const Extent& rows);

Source swizzled(const Argument& matrix);

Epilogue multiply(const Source& factors);
Epilogue add(const Source& terms, F32 factor = 1);
/// A step that loads nothing.
Epilogue apply(const Epilogue::Finish& function);

/// These three pass the tile on.
Epilogue store(const Argument& matrix);
Epilogue store_swizzled(const Argument& matrix);
/// For rows whose addresses take loads, which it starts early.
Epilogue scatter(const std::function<Matrix()>& matrix);

/// For a B with `WeightRows::is_glu`: each half's tile goes through its own chain, and the two are
/// multiplied. Later steps see half as many columns.
Epilogue glu(const Epilogue& first_half, const Epilogue& second_half);

}  // namespace quark::kernels
