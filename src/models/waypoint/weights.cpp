#include "models/waypoint/weights.h"

#include <algorithm>
#include <mutex>
#include <string>

#include "core/parallel.h"
#include "models/arena.h"
#include "models/host_math.h"
#include "models/waypoint/embeddings.h"

namespace quark::waypoint {
namespace {

using ops::Activation;

LayerWeights take_layer(Arena& arena, const Config& config, int64_t index, DType matrix_type) {
  const int64_t d = config.d_model;
  const int64_t qkv_width = d + 2 * config.kv_width();
  const auto modulation = [&](int64_t branch_width) {
    const int64_t passes = config.denoising_passes() + 1;
    return Modulation{.scale = arena.take(DType::kF32, {passes, d}),
                      .bias = arena.take(DType::kF32, {passes, branch_width}),
                      .gate = arena.take(DType::kF32, {passes, d})};
  };
  LayerWeights layer{.attention = modulation(qkv_width),
                     .qkv = arena.take(matrix_type, {qkv_width, d}),
                     .attention_out = arena.take(matrix_type, {d, d}),
                     .mlp = modulation(config.mlp_width),
                     .mlp_in = arena.take(matrix_type, {config.mlp_width, d}),
                     .mlp_out = arena.take(matrix_type, {d, config.mlp_width})};
  if (config.value_residual && index > 0) layer.value_mix = arena.take(DType::kF32, {1});
  if (config.sees_controls(index)) {
    layer.control_in = arena.take(matrix_type, {d, d});
    layer.control_out = arena.take(matrix_type, {d, d});
  }
  return layer;
}

Weights take_weights(Arena& arena, const Config& config, DType matrix_type) {
  const int64_t d = config.d_model;
  const int64_t passes = config.denoising_passes();
  Weights weights{
      .config = config,
      .token_rotations = arena.take(DType::kF32, {config.tokens(), config.head_size() / 2}),
      .patchify = arena.take(matrix_type, {d, config.patch_size()}),
      .head_scale = arena.take(DType::kF32, {passes, d}),
      .head_shift = arena.take(DType::kF32, {passes, d}),
      .unpatchify = arena.take(matrix_type, {config.patch_size(), d}),
      .unpatchify_bias = arena.take(DType::kF32, {1, config.patch_size()}),
      .euler_steps = arena.take(DType::kF32, {passes, config.patch_size()})};
  if (config.has_controls()) {
    const int64_t control_layers = ceil_div(config.n_layers, config.ctrl_conditioning_period);
    weights.control_fc1 =
        arena.take(matrix_type, {config.mlp_width, padded_control_features(config)});
    weights.control_fc2 = arena.take(matrix_type, {d, config.mlp_width});
    weights.control_biases = arena.take(matrix_type, {control_layers * d, d});
  }
  for (int64_t index = 0; index < config.n_layers; ++index) {
    weights.layers.push_back(take_layer(arena, config, index, matrix_type));
  }
  return weights;
}

Tensor plus_one(const Tensor& table) {
  Tensor sum = to_f32(table);
  for (float& value : values_of(sum)) value += 1;
  return sum;
}

/// Each of `values`, `times` times over.
Tensor repeat_each(std::span<const float> values, int64_t times) {
  std::vector<float> repeated;
  for (const float value : values) repeated.insert(repeated.end(), times, value);
  return host_tensor({std::ssize(repeated)}, repeated);
}

/// Fills the weights in. Its parts may run at once, and each holds one matrix at a time.
class Loader {
 public:
  Loader(Device& device, const Weights& weights, const PublishedView& source)
      : weights_(weights), config_(weights.config), source_(source), uploader_(device) {
    const std::vector<float> sigmas = pass_sigmas(config_);
    const Tensor features =
        host_tensor({std::ssize(sigmas), kFourierFeatures}, fourier_features(sigmas));
    const Tensor hidden =
        host_product(features, source.read("denoise_step_emb.mlp.fc1.weight"), Activation::kSilu);
    noise_levels_ = host_product(hidden, source.read("denoise_step_emb.mlp.fc2.weight"));
  }

  void load_ends() {
    put(weights_.token_rotations,
        host_tensor(weights_.token_rotations.shape(), token_rotations(config_)));
    copy(weights_.patchify, "patchify.weight");
    if (config_.has_controls()) load_control_embedding();
    load_head();
  }

  void load_layer(int64_t index) {
    const LayerWeights& layer = weights_.layers[index];
    const auto name = [&](std::string_view part) { return in_block(index, part); };

    load_branch_input(
        layer.qkv, layer.attention, name("attn_cond_head"),
        {name("attn.q_proj.weight"), name("attn.k_proj.weight"), name("attn.v_proj.weight")});
    if (layer.value_mix) put(layer.value_mix, source_.read(name("attn.v_lamb")).reshape({1}));
    copy(layer.attention_out, name("attn.out_proj.weight"));

    if (layer.control_in) {
      const int64_t row = index / config_.ctrl_conditioning_period * config_.d_model;
      copy(weights_.control_biases.slice(0, row, row + config_.d_model),
           name("ctrl_mlpfusion.fc1_c.weight"));
      copy(layer.control_in, name("ctrl_mlpfusion.fc1_x.weight"));
      copy(layer.control_out, name("ctrl_mlpfusion.fc2.weight"));
    }

    load_branch_input(layer.mlp_in, layer.mlp, name("mlp_cond_head"), {name("dit_mlp.fc1.weight")});
    copy(layer.mlp_out, name("dit_mlp.fc2.weight"));
  }

  void finish() { uploader_.finish(); }

 private:
  void put(const Tensor& to, const Tensor& from) { uploader_.put(to, from); }
  void copy(const Tensor& to, const std::string& name) { put(to, source_.read(name)); }

  void load_control_embedding() {
    const Tensor padded = host_zeros(weights_.control_fc1.shape());
    host_copy(source_.read("ctrl_emb.mlp.fc1.weight"),
              padded.slice(1, 0, config_.control_features()));
    put(weights_.control_fc1, padded);
    copy(weights_.control_fc2, "ctrl_emb.mlp.fc2.weight");
  }

  void load_head() {
    const int64_t d = config_.d_model;
    const int64_t passes = config_.denoising_passes();
    const Tensor halves = host_product(to_f32(noise_levels_.slice(0, 0, passes), Activation::kSilu),
                                       source_.read("out_norm.fc.weight"));
    put(weights_.head_scale, plus_one(halves.slice(1, 0, d)));
    put(weights_.head_shift, halves.slice(1, d, 2 * d));

    put(weights_.unpatchify, source_.read("unpatchify.weight").permute({1, 2, 3, 0}));
    const Tensor bias = to_f32(source_.read("unpatchify.bias"));
    put(weights_.unpatchify_bias,
        repeat_each(values_of(bias), config_.patch_size() / bias.element_count()));

    std::vector<float> steps(passes);
    for (int64_t pass = 0; pass < passes; ++pass) steps[pass] = euler_step(config_, pass);
    put(weights_.euler_steps, repeat_each(steps, config_.patch_size()));
  }

  /// Stacks `parts` into a branch's first matrix, and makes the tables that `head` stands for.
  void load_branch_input(const Tensor& matrix, const Modulation& modulation,
                         const std::string& head, const std::vector<std::string>& parts) {
    const Tensor condition =
        to_f32(add_to_rows(noise_levels_, source_.read(head + ".bias_in")), Activation::kSilu);
    const auto project = [&](const char* number) {
      return host_product(condition, source_.read(head + ".cond_proj." + number + ".weight"));
    };
    put(modulation.scale, plus_one(project("0")));
    const Tensor shift = project("1");
    put(modulation.gate, project("2"));

    const Tensor bias = host_zeros(modulation.bias.shape());
    int64_t first = 0;
    for (const std::string& name : parts) {
      const Tensor part = source_.read(name);
      const int64_t end = first + part.extent(0);
      host_copy(host_product(shift, part), bias.slice(1, first, end));
      put(matrix.slice(0, first, end), part);
      first = end;
    }
    put(modulation.bias, bias);
  }

  static Tensor add_to_rows(const Tensor& table, const Tensor& row) {
    Tensor sum = to_f32(table);
    const Tensor addend = to_f32(row);
    const std::span<float> sums = values_of(sum);
    const std::span<const float> addends = values_of(addend);
    for (size_t i = 0; i < sums.size(); ++i) sums[i] += addends[i % addends.size()];
    return sum;
  }

  const Weights& weights_;
  const Config& config_;
  const PublishedView& source_;
  Uploader uploader_;
  Tensor noise_levels_;  // The embedding of each pass's sigma.
};

}  // namespace

Weights allocate_weights(Device& device, const Config& config, DType matrix_type) {
  return Arena::lay_out(device,
                        [&](Arena& arena) { return take_weights(arena, config, matrix_type); });
}

Weights load_weights(Device& device, const Config& config, const Checkpoint& checkpoint,
                     const Progress& progress) {
  const PublishedView source(checkpoint, config);
  // Kernels need the activations' type. The host takes any, so there nothing is rounded or widened.
  const DType activations = device.activation_type(DType::kBf16);
  const DType matrix_type =
      is_half(activations) ? activations : source.type_of(in_block(0, "dit_mlp.fc1.weight"));
  Weights weights = allocate_weights(device, config, matrix_type);

  const int64_t parts = config.n_layers + 1;
  std::mutex mutex;
  int64_t done = 0;
  const auto report = [&](int64_t finished) {
    const std::scoped_lock lock(mutex);
    done += finished;
    if (progress) progress("Loading weights", done, parts);
  };
  report(0);
  Loader loader(device, weights, source);
  parallel_for(parts, [&](int64_t part) {
    if (part == 0) {
      loader.load_ends();
    } else {
      loader.load_layer(part - 1);
    }
    report(1);
  });
  loader.finish();
  return weights;
}

}  // namespace quark::waypoint
