// A convolution is a product whose left rows, one for each place of the window, are patches.
#pragma once

#include "lang/gather.h"
#include "ops/launch.h"
#include "ops/product/warpgroup_loop.h"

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

/// These two take the arguments "input", "second_input" and "weight", the last as a matrix.
lang::Gather gather_patches(const Arguments& arguments, const Grid& grid);
/// A step is 64 channels of one input, under one tap or a whole column of them. The copies' zeros
/// pad both image and channels.
Feed feed_patches(const Arguments& arguments, const Grid& grid, const WarpgroupLoop& loop);

inline constexpr int kChannelsPerStep = kStepBytes / 2;

}  // namespace quark::ops::conv
