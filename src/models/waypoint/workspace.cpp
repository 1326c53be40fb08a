#include "models/waypoint/workspace.h"

#include <algorithm>

#include "models/waypoint/ring.h"
#include "ops/square_sums.h"

namespace quark::waypoint {
namespace {

DType narrow_type(const Arena& arena, bool fp8) {
  return fp8 ? DType::kE4m3 : arena.device().activation_type(DType::kBf16);
}

Activations take_activations(Arena& arena, const Weights& weights, int64_t frames) {
  const Config& config = weights.config;
  const Precision& precision = weights.precision;
  const DType half = narrow_type(arena, false);
  const DType operand = narrow_type(arena, precision.linear);
  const int64_t d = config.d_model;
  const int64_t tokens = frames * config.tokens();
  const auto squares = [&](int64_t rows) {
    return arena.take(DType::kF32, ops::square_sums_shape(rows, d));
  };
  Activations taken{.patches = arena.take(DType::kF32, {tokens, config.patch_size()}),
                    .patches_half = arena.take(half, {tokens, config.patch_size()}),
                    .x = arena.take(DType::kF32, {tokens, d}),
                    .scaled = arena.take(operand, {tokens, d}),
                    .squares = {squares(tokens), squares(tokens)},
                    .queries = arena.take(narrow_type(arena, precision.attn_compute), {tokens, d}),
                    .attended = arena.take(operand, {tokens, d}),
                    .hidden = arena.take(operand, {tokens, config.mlp_width})};
  taken.scaled_half = precision.linear ? arena.take(half, {tokens, d}) : taken.scaled;
  if (config.value_residual) taken.first_values = arena.take(half, {tokens, config.kv_width()});
  if (precision.linear) {
    taken.row_scales = arena.take(DType::kF32, {tokens});
    taken.attended_squares = squares(tokens);
    // Every block of a product reads its rows' sums, and these only feed a bound.
    taken.hidden_squares =
        arena.take(DType::kBf16, ops::square_sums_shape(tokens, config.mlp_width));
  }
  if (config.has_controls()) {
    taken.control_hidden = arena.take(half, {frames, config.mlp_width});
    taken.control = arena.take(half, {frames, d});
    taken.control_squares = squares(frames);
    taken.control_biases = arena.take(DType::kF32, {frames, weights.control_biases.extent(0)});
  }
  return taken;
}

LayerCache take_pages(Arena& arena, const Weights& weights, int64_t pages, bool fp8) {
  const Config& config = weights.config;
  const DType dtype = narrow_type(arena, fp8);
  const Shape shape = {pages, config.n_kv_heads, config.tokens(), config.head_size()};
  if (!fp8 || !weights.precision.attn_compute)
    return {arena.take(dtype, shape), arena.take(dtype, shape)};
  return {arena.take(dtype, shape),
          arena.take(dtype, {pages, shape[1], shape[3], shape[2]}).permute({0, 1, 3, 2})};
}

}  // namespace

Workspace Workspace::take(Arena& arena, const Weights& weights, int64_t max_worlds) {
  const Precision& precision = weights.precision;
  Workspace workspace{.max_frames = 2 * max_worlds,
                      .activations = take_activations(arena, weights, 2 * max_worlds)};
  int64_t most_pages = 0;
  for (int64_t layer = 0; layer < weights.config.n_layers; ++layer) {
    const int64_t pages = max_worlds * Ring::of_layer(weights.config, layer).pages();
    workspace.cache.push_back(take_pages(arena, weights, pages, precision.kv_cache));
    most_pages = std::max(most_pages, pages);
  }
  if (precision.kv_cache != precision.attn_compute) {
    workspace.converted = take_pages(arena, weights, most_pages, precision.attn_compute);
  }
  return workspace;
}

Activations Workspace::for_frames(int64_t frames) const {
  Activations part = activations;
  const auto shorten = [](Tensor& sums, const Tensor& matrix) {
    if (sums) sums = sums.slice(0, 0, ceil_div(matrix.extent(0), ops::kRowsPerSquareBlock));
  };
  for (Tensor* tensor :
       {&part.patches, &part.patches_half, &part.x, &part.scaled, &part.scaled_half, &part.queries,
        &part.first_values, &part.attended, &part.hidden, &part.row_scales, &part.control_hidden,
        &part.control, &part.control_biases}) {
    if (*tensor) *tensor = tensor->slice(0, 0, tensor->extent(0) / max_frames * frames);
  }
  for (Tensor* sums : {&part.squares.front(), &part.squares.back(), &part.attended_squares,
                       &part.hidden_squares}) {
    shorten(*sums, part.x);
  }
  shorten(part.control_squares, part.control);
  return part;
}

}  // namespace quark::waypoint
