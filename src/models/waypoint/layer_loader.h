#pragma once

#include <string>
#include <vector>

#include "models/host_math.h"
#include "models/waypoint/weights.h"

namespace quark::waypoint {

/// Fills in the layers' weights. Layers may load at once, and each holds a few matrices at a time.
class LayerLoader {
 public:
  /// `noise_levels` is the embedding of each pass's sigma.
  LayerLoader(const Weights& weights, const PublishedView& source, Tensor noise_levels,
              Uploader& uploader);

  /// A branch's input is scaled to suit the branch before. So this loads a layer from its
  /// attention's output on, and then the next layer's qkv. The first layer's comes with that layer.
  void load(int64_t index) const;

 private:
  using Floats = std::vector<float>;

  /// A branch's tables, on the host.
  struct Modulation {
    Tensor scale;
    Tensor shift;
    Tensor gate;
  };

  /// What a branch's output passes on to the next branch's input. Empty unless they are bounded.
  struct Update {
    Tensor reach;   // As `balance_stream` takes it.
    Tensor growth;  // The branch's own, still to be filled in.
  };

  Modulation modulation_of(int64_t index, const std::string& head) const;
  void load_qkv(int64_t index, const Update& before) const;
  Update load_attention_output(int64_t index) const;
  Update load_control(int64_t index, const Update& before) const;
  Update load_mlp(int64_t index, const Update& before) const;
  Update load_experts(int64_t index) const;

  /// Stacks `parts` into the branch's first matrix.
  void load_input(const Branch& branch, const Modulation& modulation,
                  const std::vector<Tensor>& parts, const Update& before) const;
  /// In these two, `bounds` are those of the inner channels, or empty if those are not scaled.
  void load_inner_scales(const Branch& branch, const Floats& bounds) const;
  void load_output(const Branch& branch, const Tensor& matrix, const Floats& bounds) const;
  /// Multiplies the columns by `factors`, if there are any, and fills in `equalizers` if present.
  void load_matrix(const Linear& to, const Tensor& matrix, Floats factors,
                   const Tensor& equalizers) const;

  Floats bounds_of(const Tensor& matrix, const Modulation& modulation) const;
  Tensor read(int64_t index, std::string_view name) const;
  /// Does nothing if `to` is absent.
  void put(const Tensor& to, const Floats& values) const;

  const Weights& weights_;
  const PublishedView& source_;
  Tensor noise_levels_;
  Uploader& uploader_;
  float root_of_width_;  // The L2 norm of a row after an RMS norm.
  std::vector<Modulation> attention_modulations_;
  Floats first_value_bounds_;  // Every layer mixes layer 0's values in.
};

/// 1 + table, as f32.
Tensor plus_one(const Tensor& table);

}  // namespace quark::waypoint
