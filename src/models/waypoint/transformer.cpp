#include "models/waypoint/transformer.h"

#include <cmath>
#include <numbers>

#include "ops/attention/attention.h"
#include "ops/copy/copy.h"
#include "ops/gemm/gemm.h"
#include "ops/norm/norm.h"
#include "ops/qkv/qkv.h"

namespace quark::waypoint {
namespace {

using ops::Activation;

/// The passes over one frame of a batch of worlds.
///
/// No norm in a layer has a kernel of its own. Each product that writes the residual stream `x`
/// also writes `scaled` and `squares` for the branch that follows, as `Modulation` explains.
class Frame {
 public:
  Frame(Queue& queue, const Weights& weights, const Workspace& workspace, const StepInputs& inputs)
      : queue_(queue),
        weights_(weights),
        config_(weights.config),
        cache_(workspace.cache),
        inputs_(inputs),
        act_(workspace.for_batch(inputs.worlds())) {}

  void begin(const Tensor& latents) {
    const Tensor patches = in_patch_order(latents);
    ops::run(queue_, ops::Copy{.from = patches, .to = act_.patches_half.reshape(patches.shape())});
    if (config_.has_controls()) embed_controls();
  }

  void denoise(const Tensor& latents) {
    const Tensor patches = in_patch_order(latents);
    ops::run(queue_, ops::Copy{.from = patches, .to = act_.patches.reshape(patches.shape())});
    for (pass_ = 0; pass_ < config_.denoising_passes(); ++pass_) {
      patchify();
      for (int64_t index = 0; index < config_.n_layers; ++index) layer(index);
      step_along_velocity();
    }
    ops::run(queue_, ops::Copy{.from = act_.patches.reshape(patches.shape()), .to = patches});
  }

  /// Only keys and values outlive this pass, so it ends with the last layer's.
  void commit() {
    pass_ = config_.denoising_passes();
    patchify();
    for (int64_t index = 0; index + 1 < config_.n_layers; ++index) layer(index);
    project_qkv(config_.n_layers - 1, /*queries=*/Tensor());
  }

 private:
  /// [worlds, row, column, channel, y, x]
  Tensor in_patch_order(const Tensor& latents) const {
    return latents
        .reshape({inputs_.worlds(), config_.channels, config_.height, config_.patch_height,
                  config_.width, config_.patch_width})
        .permute({0, 2, 4, 1, 3, 5});
  }

  /// The controls are the same in every pass, and reach a layer only as a bias for each world.
  void embed_controls() {
    product({.a = inputs_.controls,
             .weight = weights_.control_fc1,
             .activation = Activation::kSilu,
             .out = act_.control_hidden});
    product({.a = act_.control_hidden,
             .weight = weights_.control_fc2,
             .next_a = act_.control,
             .next_squares = act_.control_squares});
    product({.a = act_.control,
             .weight = weights_.control_biases,
             .a_squares = act_.control_squares,
             .out = act_.control_biases});
  }

  void patchify() {
    product({.a = act_.patches_half,
             .weight = weights_.patchify,
             .out = act_.x,
             .next_scale = this_pass(weights_.layers.front().attention.scale),
             .next_a = act_.scaled,
             .next_squares = act_.squares});
  }

  void layer(int64_t index) {
    attention_branch(index);
    if (config_.sees_controls(index)) control_branch(index);
    mlp_branch(index);
  }

  void project_qkv(int64_t index, const Tensor& queries) {
    const LayerWeights& layer = weights_.layers[index];
    const int64_t first = queries ? 0 : config_.d_model;
    const int64_t end = layer.qkv.extent(0);
    // Scores then come out in powers of two, which is what the hardware's exponential takes.
    const double query_scale = std::numbers::log2e / std::sqrt(config_.head_size());
    ops::run(queue_, ops::Qkv{.a = act_.scaled,
                              .weight = layer.qkv.slice(0, first, end),
                              .a_squares = act_.squares,
                              .bias = this_pass(layer.attention.bias).slice(1, first, end),
                              .token_angles = weights_.token_rotations,
                              .world_angles = inputs_.time_rotations,
                              .pages = pages(index).written,
                              .query_scale = static_cast<float>(query_scale),
                              .first_values = act_.first_values,
                              .value_mix = layer.value_mix,
                              .queries = queries,
                              .keys = cache_[index].keys,
                              .values = cache_[index].values});
  }

  void attention_branch(int64_t index) {
    const LayerWeights& layer = weights_.layers[index];
    project_qkv(index, act_.queries);
    ops::run(queue_, ops::Attention{.queries = act_.queries,
                                    .keys = cache_[index].keys,
                                    .values = cache_[index].values,
                                    .segments = pages(index).segments,
                                    .scale = std::numbers::ln2,
                                    .out = act_.attended,
                                    .fresh_pages = 1});
    product({.a = act_.attended,
             .weight = layer.attention_out,
             .gate = this_pass(layer.attention.gate),
             .residual = act_.x,
             .out = act_.x,
             .next_scale = config_.sees_controls(index) ? Tensor() : this_pass(layer.mlp.scale),
             .next_a = act_.scaled,
             .next_squares = act_.squares});
  }

  void control_branch(int64_t index) {
    const LayerWeights& layer = weights_.layers[index];
    const int64_t first = index / config_.ctrl_conditioning_period * config_.d_model;
    const Tensor& hidden = act_.attended;  // Free by now, and of the right width.
    product({.a = act_.scaled,
             .weight = layer.control_in,
             .a_squares = act_.squares,
             .bias = act_.control_biases.slice(1, first, first + config_.d_model),
             .activation = Activation::kSilu,
             .out = hidden});
    product({.a = hidden,
             .weight = layer.control_out,
             .residual = act_.x,
             .out = act_.x,
             .next_scale = this_pass(layer.mlp.scale),
             .next_a = act_.scaled,
             .next_squares = act_.squares});
  }

  void mlp_branch(int64_t index) {
    const LayerWeights& layer = weights_.layers[index];
    product({.a = act_.scaled,
             .weight = layer.mlp_in,
             .a_squares = act_.squares,
             .bias = this_pass(layer.mlp.bias),
             .activation = Activation::kSilu,
             .out = act_.hidden});
    ops::Gemm second{.a = act_.hidden,
                     .weight = layer.mlp_out,
                     .gate = this_pass(layer.mlp.gate),
                     .residual = act_.x,
                     .out = act_.x};
    if (index + 1 < config_.n_layers) {
      second.next_scale = this_pass(weights_.layers[index + 1].attention.scale);
      second.next_a = act_.scaled;
      second.next_squares = act_.squares;
    }
    product(second);
  }

  /// The output head, with Euler's step as its product's gate and residual.
  void step_along_velocity() {
    ops::run(queue_, ops::RmsNorm{.x = act_.x,
                                  .scale = this_pass(weights_.head_scale),
                                  .shift = this_pass(weights_.head_shift),
                                  .activation = Activation::kSilu,
                                  .out = act_.scaled});
    product({.a = act_.scaled,
             .weight = weights_.unpatchify,
             .bias = weights_.unpatchify_bias,
             .gate = this_pass(weights_.euler_steps),
             .residual = act_.patches,
             .out = act_.patches,
             .next_a = act_.patches_half});
  }

  void product(ops::Gemm op) {
    op.constant_weight = true;
    ops::run(queue_, op);
  }

  Tensor this_pass(const Tensor& table) const { return table.slice(0, pass_, pass_ + 1); }

  const PageTable& pages(int64_t layer) const {
    return config_.is_global(layer) ? inputs_.global : inputs_.local;
  }

  Queue& queue_;
  const Weights& weights_;
  const Config& config_;
  const std::vector<LayerCache>& cache_;
  const StepInputs& inputs_;
  Activations act_;
  int64_t pass_ = 0;
};

}  // namespace

void generate(Queue& queue, const Weights& weights, const Workspace& workspace,
              const StepInputs& inputs, const Tensor& latents) {
  Frame frame(queue, weights, workspace, inputs);
  frame.begin(latents);
  frame.denoise(latents);
  frame.commit();
}

void commit(Queue& queue, const Weights& weights, const Workspace& workspace,
            const StepInputs& inputs, const Tensor& latents) {
  Frame frame(queue, weights, workspace, inputs);
  frame.begin(latents);
  frame.commit();
}

}  // namespace quark::waypoint
