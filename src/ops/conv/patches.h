// A convolution is a GEMM whose rows of A, one for each place of the window, are patches.
#pragma once

#include "kernels/gemm/operands.h"
#include "kernels/gemm/problem.h"
#include "ops/launch.h"

namespace quark::ops::conv {

/// How places are numbered: through the frames of each world in turn, and in each image through
/// upright strips, row by row. Padding makes any run of whole tiles a box for a TMA load.
struct Grid {
  int worlds = 0;
  int frames = 0;
  int height = 0;
  int width = 0;
  int strip_height = height;
  int strip_width = width;
  int window = 0;
  int stride = 1;

  bool operator==(const Grid&) const = default;

  struct Place {
    lang::I32 world;
    lang::I32 frame;
    lang::I32 y;
    lang::I32 x;
  };

  int strips() const { return ceil_div(width, strip_width); }
  int rows() const { return worlds * frames * strips() * strip_height * strip_width; }
  Place place_of(lang::I32 row) const;
};

/// Whether images have a pixel there, which may be at negative coordinates.
lang::Bool has_pixel(const lang::Argument& images, const Grid::Place& place);
lang::Pointer pixel_at(const lang::Argument& images, const lang::Pointer& base,
                       const Grid::Place& place);

/// Of the arguments "input" and "second_input".
kernels::OperandA patches(const Arguments& arguments, const Grid& grid);

inline constexpr int kChannelsPerIteration = kernels::kIterationBytes / 2;

}  // namespace quark::ops::conv
