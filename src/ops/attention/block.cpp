#include "ops/attention/block.h"

#include <numbers>

#include "core/format.h"
#include "kernels/block_scales_kernel.h"
#include "kernels/gemm/problem.h"
#include "kernels/rows/elements.h"
#include "lang/kernel.h"
#include "quark/lang/math.h"

namespace quark::ops::attention {

using namespace kernels;
using namespace lang;

namespace {

I32 world() { return block_index(1); }
I32 key_head() { return block_index(2); }

RowStart unstacked(const Problem& p, I32 row) {
  return {world() * p.tokens + row % p.tokens,
          (key_head() * p.group + row / p.tokens) * p.head_size};
}

}  // namespace

Problem Problem::of(const Attention& op) {
  const int64_t key_width = op.keys.extent(1) * op.keys.extent(3);
  return {.worlds = static_cast<int>(op.segments.extent(0)),
          .key_heads = static_cast<int>(op.keys.extent(1)),
          .group = static_cast<int>(op.queries.extent(1) / key_width),
          .tokens = static_cast<int>(op.keys.extent(2)),
          .head_size = static_cast<int>(op.keys.extent(3)),
          .log2_scale = static_cast<float>(op.scale / std::numbers::ln2),
          .fresh_pages = op.fresh_pages,
          .keys = op.keys.dtype(),
          .values = op.values.dtype(),
          .scales_blocks = static_cast<bool>(op.out_block_scales),
          .most_pages = static_cast<int>(op.segments.extent(1) - 1),
          .keeps_maximum = op.keeps_maximum};
}

std::string Problem::name() const {
  return fmt::format("attention {}x{}x{}x{}x{}{}", worlds, key_heads, group, tokens, head_size,
                     label_of(keys, values == DType::kF16));
}

Summary Problem::summary() const {
  const double page = 1.0 * worlds * key_heads * tokens * head_size;
  return {fmt::format("{}, {} pages", name(), most_pages),
          {4 * page * most_pages * rows(),
           page * (most_pages + group) * (size_of(keys) + size_of(values)), keys}};
}

Matrix Block::queries() const { return stacked(arguments_["queries"].input()); }

void Block::finish(const Tile& sum, const Tile& totals) const {
  const Tile out = sum * Tile(sum.window(), [&](int row, int) {
                     const F32 inverse = reciprocal(totals.fragment(row, 0)[0]);
                     return Tile::Neighbours{inverse, inverse};
                   });
  const RowStarts starts = [&](I32 row) { return unstacked(problem_, row); };
  const Argument scales = arguments_["out_block_scales"];
  store(stacked(arguments_["out"].output()),
        scales ? scale_blocks(scales, out, problem_.rows(), starts) : out);
  if (const Argument squares = arguments_["out_squares"])
    store_square_sums(squares, out, problem_.rows(), starts);
}

Matrix Block::stacked(const Pointer& start) const {
  return {problem_.rows(), problem_.head_size, [start, p = problem_](I32 row) {
            const auto [token, column] = unstacked(p, row);
            return start.advanced(token, int64_t{p.key_heads} * p.group * p.head_size) + column;
          }};
}

I32 Block::segment_entry(I32 index) const {
  const Argument segments = arguments_["segments"];
  return load_int(segments.input().advanced(world(), segments.stride(0)) + index);
}

I32 Block::tile_count() const {
  const I32 pages = segment_entry(0);
  return (problem_.keeps_maximum ? min(max(pages, 1), problem_.most_pages) : pages) *
         tiles_per_page();
}

Bool Block::has_page(I32 tile) const {
  if (!problem_.keeps_maximum) return true;
  return (segment_entry(0) > 0) &
         is_index(segment_entry(tile / tiles_per_page() + 1), arguments_["keys"].extent(0));
}

I32 Block::slab_of(I32 tile) const {
  return segment_entry(tile / tiles_per_page() + 1) * problem_.key_heads + key_head();
}

Gather Block::page_of(std::string_view cache_name, I32 tile) const {
  const Argument cache = arguments_[cache_name];
  const I32 listed = min(tile, tile_count() - 1);
  const I32 slab = slab_of(listed);
  const Bool exists = (tile < tile_count()) & has_page(listed);
  return [this, cache, slab, exists](I32 key, I32 channel) {
    return Chunk{
        cache.input().advanced(slab, cache.stride(1)) +
            (key * static_cast<int>(cache.stride(2)) + channel * static_cast<int>(cache.stride(3))),
        exists & (key < problem_.tokens)};
  };
}

Tile Block::within_page(const Tile& weights, I32 first, float outside) const {
  const Window keys = weights.window().at_column(first);
  return {keys, [&](int row, int column) {
            Tile::Neighbours pair = weights.fragment(row, column);
            for (int i = 0; i < 2; ++i)
              pair.at(i) =
                  select(keys.lane_column(column) + i < problem_.tokens, pair.at(i), outside);
            return pair;
          }};
}

}  // namespace quark::ops::attention
