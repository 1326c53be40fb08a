#include "models/waypoint/workspace.h"

#include "models/waypoint/ring.h"
#include "ops/gemm/gemm.h"

namespace quark::waypoint {
namespace {

Activations take_activations(Arena& arena, const Weights& weights, int64_t worlds) {
  const Config& config = weights.config;
  const DType half = arena.device().activation_type(DType::kBf16);
  const int64_t d = config.d_model;
  const int64_t sums = ceil_div(d, ops::kColumnsPerSquareSum);
  const int64_t tokens = worlds * config.tokens();
  Activations activations{.patches = arena.take(DType::kF32, {tokens, config.patch_size()}),
                          .patches_half = arena.take(half, {tokens, config.patch_size()}),
                          .x = arena.take(DType::kF32, {tokens, d}),
                          .scaled = arena.take(half, {tokens, d}),
                          .squares = arena.take(DType::kF32, {tokens, sums}),
                          .queries = arena.take(half, {tokens, d}),
                          .attended = arena.take(half, {tokens, d}),
                          .hidden = arena.take(half, {tokens, config.mlp_width})};
  if (config.value_residual)
    activations.first_values = arena.take(half, {tokens, config.kv_width()});
  if (config.has_controls()) {
    activations.control_hidden = arena.take(half, {worlds, config.mlp_width});
    activations.control = arena.take(half, {worlds, d});
    activations.control_squares = arena.take(DType::kF32, {worlds, sums});
    activations.control_biases =
        arena.take(DType::kF32, {worlds, weights.control_biases.extent(0)});
  }
  return activations;
}

}  // namespace

Workspace Workspace::take(Arena& arena, const Weights& weights, int64_t max_worlds) {
  const Config& config = weights.config;
  Workspace workspace{.max_worlds = max_worlds,
                      .activations = take_activations(arena, weights, max_worlds)};
  const DType half = workspace.activations.queries.dtype();
  for (int64_t layer = 0; layer < config.n_layers; ++layer) {
    const Shape shape = {max_worlds * Ring::of_layer(config, layer).pages(), config.n_kv_heads,
                         config.tokens(), config.head_size()};
    workspace.cache.push_back({arena.take(half, shape), arena.take(half, shape)});
  }
  return workspace;
}

Activations Workspace::for_batch(int64_t worlds) const {
  Activations part = activations;
  for (Tensor* tensor :
       {&part.patches, &part.patches_half, &part.x, &part.scaled, &part.squares, &part.queries,
        &part.first_values, &part.attended, &part.hidden, &part.control_hidden, &part.control,
        &part.control_squares, &part.control_biases}) {
    if (*tensor) *tensor = tensor->slice(0, 0, tensor->extent(0) / max_worlds * worlds);
  }
  return part;
}

}  // namespace quark::waypoint
