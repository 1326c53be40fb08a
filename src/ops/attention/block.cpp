#include "ops/attention/block.h"

#include <fmt/core.h>

#include <numbers>

#include "lang/kernel.h"
#include "lang/math.h"

namespace quark::ops::attention {

using namespace lang;

Problem Problem::of(const Attention& op) {
  const int64_t key_width = op.keys.extent(1) * op.keys.extent(3);
  return {.worlds = static_cast<int>(op.segments.extent(0)),
          .key_heads = static_cast<int>(op.keys.extent(1)),
          .group = static_cast<int>(op.queries.extent(1) / key_width),
          .tokens = static_cast<int>(op.keys.extent(2)),
          .head_size = static_cast<int>(op.keys.extent(3)),
          .log2_scale = static_cast<float>(op.scale / std::numbers::ln2),
          .fresh_pages = op.fresh_pages};
}

std::string Problem::name() const {
  return fmt::format("attention {}x{}x{}x{}x{}", worlds, key_heads, group, tokens, head_size);
}

Matrix Block::queries() const { return stacked(arguments_["queries"].input()); }

Matrix Block::out() const { return stacked(arguments_["out"].output()); }

Matrix Block::stacked(const Pointer& start) const {
  return {problem_.rows(), problem_.head_size, [start, p = problem_](I32 row) {
            const I32 token = block_index(2) * p.tokens + row % p.tokens;
            const I32 head = block_index(1) * p.group + row / p.tokens;
            return start.advanced(token * (p.key_heads * p.group) + head, p.head_size);
          }};
}

I32 Block::segment_entry(I32 index) const {
  const Argument segments = arguments_["segments"];
  return load_int(segments.input().advanced(block_index(2), segments.stride(0)) + index);
}

I32 Block::tile_count() const { return segment_entry(0) * tiles_per_page(); }

I32 Block::slab_of(I32 tile) const {
  return segment_entry(tile / tiles_per_page() + 1) * problem_.key_heads + block_index(1);
}

Tile Block::weights(const Tile& scores, I32 tile, int polynomial_eighths) const {
  const Window keys = scores.window().at_column(first_key_of(tile));
  return {keys, [&](int row, int column) {
            const int index = column * keys.row_fragments() + row;
            const bool by_polynomial = index * polynomial_eighths % 8 < polynomial_eighths;
            Tile::Neighbours pair = scores.fragment(row, column);
            for (int i = 0; i < 2; ++i) {
              const F32 power = pair.at(i) * problem_.log2_scale;
              const Bool exists = keys.lane_column(column) + i < problem_.tokens;
              pair.at(i) =
                  select(exists, by_polynomial ? exp2_by_polynomial(power) : exp2(power), 0);
            }
            return pair;
          }};
}

Tile normalize(const Tile& sum, const Tile& totals) {
  const Tile inverses = map(row_sum(totals), [](F32 total) { return reciprocal(total); });
  return sum * Tile(sum.window(), [&](int row, int) { return inverses.fragment(row, 0); });
}

}  // namespace quark::ops::attention
