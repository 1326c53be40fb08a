#include "models/waypoint/layout.h"

#include <algorithm>
#include <array>
#include <set>
#include <utility>
#include <vector>

#include "core/check.h"

namespace quark::waypoint {
namespace {

using Place = PublishedView::Place;
using Shapes = std::map<std::string, Shape>;

constexpr std::string_view kUnusedTensor = "ctrl_cfg.null_emb";

Shapes block_shapes(const Config& config, int64_t layer) {
  const int64_t d = config.d_model;
  Shapes shapes = {
      {"attn.q_proj.weight", {d, d}},
      {"attn.k_proj.weight", {config.kv_width(), d}},
      {"attn.v_proj.weight", {config.kv_width(), d}},
      {"attn.out_proj.weight", {d, d}},
  };
  if (config.has_experts()) {
    shapes["dit_mlp.router.weight"] = {config.moe_n_experts, d};
    shapes["dit_mlp.expert_in"] = {config.moe_n_experts, config.expert_width(), d};
    shapes["dit_mlp.expert_out"] = {config.moe_n_experts, d, config.expert_width()};
  } else {
    shapes["dit_mlp.fc1.weight"] = {config.mlp_width, d};
    shapes["dit_mlp.fc2.weight"] = {d, config.mlp_width};
  }
  if (config.value_residual) shapes["attn.v_lamb"] = {};
  for (const char* head : {"attn_cond_head", "mlp_cond_head"}) {
    shapes[fmt::format("{}.bias_in", head)] = {d};
    for (int i = 0; i < 3; ++i) shapes[fmt::format("{}.cond_proj.{}.weight", head, i)] = {d, d};
  }
  if (config.sees_controls(layer)) {
    for (const char* name : {"fc1_x", "fc1_c", "fc2"}) {
      shapes[fmt::format("ctrl_mlpfusion.{}.weight", name)] = {d, d};
    }
  }
  return shapes;
}

/// The start of a name in a block, as published and as `world_engine` saves it.
constexpr auto kRenamings = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"dit_mlp.", "mlp."},
    {"attn_cond_head.", "cond_head."},
    {"mlp_cond_head.bias_in", "cond_head.bias_in"},
    {"mlp_cond_head.cond_proj.0", "cond_head.cond_proj.3"},
    {"mlp_cond_head.cond_proj.1", "cond_head.cond_proj.4"},
    {"mlp_cond_head.cond_proj.2", "cond_head.cond_proj.5"},
    {"ctrl_mlpfusion.fc2", "ctrl_mlpfusion.mlp.fc2"},
});

/// The places for a block's tensor, best first.
std::vector<Place> places_in_block(int64_t layer, const std::string& name, const Shape& shape) {
  std::vector<Place> places = {{in_block(layer, name), shape}};
  for (const auto& [published, other] : kRenamings) {
    if (name.starts_with(published)) {
      places.push_back(
          {in_block(layer, std::string(other) + name.substr(published.size())), shape});
    }
  }
  if (name.starts_with("ctrl_mlpfusion.fc1_")) {
    const int64_t d = shape[1];
    const int64_t first = name.starts_with("ctrl_mlpfusion.fc1_x") ? 0 : d;
    places.push_back({in_block(layer, "ctrl_mlpfusion.mlp.fc1.weight"),
                      {d, 2 * d},
                      [=](const Tensor& joined) { return joined.slice(1, first, first + d); }});
  }
  if (layer > 0 && name.find(".cond_proj.") != std::string::npos) {
    for (Place& place : places_in_block(0, name, shape)) places.push_back(std::move(place));
  }
  return places;
}

std::vector<Place> places_outside_blocks(const Config& config, const std::string& name,
                                         const Shape& shape) {
  std::vector<Place> places = {{name, shape}};
  if (name == "unpatchify.weight") {
    places.push_back({name, {config.patch_size(), config.d_model}, [=](const Tensor& matrix) {
                        return matrix.permute({1, 0}).reshape(shape);
                      }});
  }
  if (name == "unpatchify.bias") places.push_back({name, {config.patch_size()}});
  return places;
}

/// Some places differ only in shape. If none fits, the error is about the likeliest.
Place choose(const Checkpoint& checkpoint, const std::vector<Place>& places) {
  const auto present = std::ranges::find_if(
      places, [&](const Place& place) { return checkpoint.find(place.name).has_value(); });
  Place chosen = present == places.end() ? places.front() : *present;
  const Shape stored = checkpoint.spec(chosen.name).shape;
  for (const Place& place : places) {
    if (place.name == chosen.name && place.shape == stored) chosen = place;
  }
  checkpoint.expect(chosen.name, chosen.shape);
  return chosen;
}

bool is_never_used(const std::string& name, const Config& config) {
  return name == kUnusedTensor || name.find(".cond_heads.") != std::string::npos ||
         (!config.has_controls() && name.starts_with("ctrl_emb."));
}

Shapes shapes_outside_blocks(const Config& config) {
  const int64_t d = config.d_model;
  const Shape patches = {d, config.channels, config.patch_height, config.patch_width};
  Shapes shapes = {
      {"patchify.weight", patches},
      {"unpatchify.weight", patches},
      {"unpatchify.bias", {config.channels}},
      {"out_norm.fc.weight", {2 * d, d}},
      {"denoise_step_emb.mlp.fc1.weight", {4 * d, kFourierFeatures}},
      {"denoise_step_emb.mlp.fc2.weight", {d, 4 * d}},
  };
  if (config.has_controls()) {
    shapes["ctrl_emb.mlp.fc1.weight"] = {config.mlp_width, config.control_features()};
    shapes["ctrl_emb.mlp.fc2.weight"] = {d, config.mlp_width};
  }
  return shapes;
}

}  // namespace

std::string in_block(int64_t layer, std::string_view name) {
  return fmt::format("transformer.blocks.{}.{}", layer, name);
}

Shapes published_shapes(const Config& config) {
  Shapes shapes = shapes_outside_blocks(config);
  shapes[std::string(kUnusedTensor)] = {1, 1, config.d_model};
  for (int64_t layer = 0; layer < config.n_layers; ++layer) {
    for (const auto& [name, shape] : block_shapes(config, layer)) {
      shapes[in_block(layer, name)] = shape;
    }
  }
  return shapes;
}

PublishedView::PublishedView(const Checkpoint& checkpoint, const Config& config)
    : checkpoint_(checkpoint) {
  for (const auto& [name, shape] : shapes_outside_blocks(config)) {
    places_[name] = choose(checkpoint, places_outside_blocks(config, name, shape));
  }
  for (int64_t layer = 0; layer < config.n_layers; ++layer) {
    for (const auto& [name, shape] : block_shapes(config, layer)) {
      const Place place = choose(checkpoint, places_in_block(layer, name, shape));
      if (!place.name.starts_with(in_block(layer, "")) && !shared_.contains(place.name)) {
        shared_[place.name] = checkpoint.read(place.name);
      }
      places_[in_block(layer, name)] = place;
    }
  }
  require(!checkpoint.find(in_block(config.n_layers, "attn.q_proj.weight")),
          "{} has more than the {} layers of config.yaml: check that they belong together",
          checkpoint.origin(), config.n_layers);

  std::set<std::string> used;
  for (const auto& [name, place] : places_) used.insert(place.name);
  checkpoint.require_only(
      [&](const std::string& name) { return used.contains(name) || is_never_used(name, config); });
}

Tensor PublishedView::read(const std::string& name) const {
  const Place& place = places_.at(name);
  const auto shared = shared_.find(place.name);
  const Tensor stored = shared != shared_.end() ? shared->second : checkpoint_.read(place.name);
  return place.view ? place.view(stored) : stored;
}

DType PublishedView::matrix_type() const {
  std::set<DType> types;
  for (const auto& [name, place] : places_) {
    const bool feeds_tables = name.starts_with("denoise_step_emb.") ||
                              name.starts_with("out_norm.") ||
                              name.find(".cond_proj.") != std::string::npos;
    if (place.shape.size() > 1 && !feeds_tables) types.insert(checkpoint_.spec(place.name).dtype);
  }
  return types.size() == 1 ? *types.begin() : DType::kF32;
}

}  // namespace quark::waypoint
