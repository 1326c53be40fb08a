// Each is a copy between views, so none has a kernel of its own.
#include "quark/ops/layout.h"

#include "ops/define.h"
#include "quark/ops/copy.h"
#include "quark/ops/linear.h"

namespace quark::ops {
namespace {

constexpr std::string_view kVideo = "strided [B, C, T, H, W]";

Signature signature_of(const VideoToTokens& op) {
  return {"video_to_tokens", {{"x", op.x, kVideo}, {"out", op.out, "out strided [B, *, C]"}}};
}

Signature signature_of(const AddChannelBias& op) {
  return {"add_channel_bias",
          {{"x", op.x, kVideo},
           {"bias", op.bias, "[C]"},
           {"out", op.out, "out strided [B, C, T, H, W]"}}};
}

Signature signature_of(const TemporalUnshuffle& op) {
  return {"temporal_unshuffle",
          {{"x", op.x, kVideo}, {"out", op.out, "out strided [B, *, *, H, W]"}}};
}

Signature signature_of(const KeepLastFrames& op) {
  return {"keep_last_frames",
          {{"x", op.x, kVideo},
           {"earlier", op.earlier, "optional strided [B, C, 2, H, W]"},
           {"out", op.out, "out strided [B, C, 2, H, W]"}}};
}

Signature signature_of(const Patchify& op) {
  return {"patchify",
          {{"weight", op.weight, "contiguous [D, C, P, Q]"},
           {"x", op.x, "strided [B, C, *, *]"},
           {"out", op.out, "out [*, D]"}}};
}

Signature signature_of(const Unpatchify& op) {
  return {"unpatchify",
          {{"weight", op.weight, "contiguous [C, P, Q, D]"},
           {"x", op.x, "[*, D]"},
           {"bias", op.bias, "optional [C]"},
           {"out", op.out, "out strided [B, C, *, *]"}}};
}

void copy(Queue& queue, const Tensor& from, const Tensor& to) {
  run(queue, Copy{.from = from, .to = to});
}

/// An image as [B, H, W, C, P, Q].
Tensor patches_of(const Validator& check, std::string_view name, const Tensor& image,
                  const Shape& patch) {
  check.that(element_count(patch) > 0, "a patch must have elements, but is {}", to_string(patch));
  check(name).extent_multiple(2, patch[1]).extent_multiple(3, patch[2]);
  return image
      .reshape({image.extent(0), patch[0], image.extent(2) / patch[1], patch[1],
                image.extent(3) / patch[2], patch[2]})
      .permute({0, 2, 4, 1, 3, 5});
}

}  // namespace

void run(Queue& queue, const VideoToTokens& op) {
  const Validator check(queue, signature_of(op));
  const Tensor from = op.x.permute({0, 2, 3, 4, 1});
  check("out").shape({check["B"], check["T"] * check["H"] * check["W"], check["C"]});
  copy(queue, from, op.out.reshape(from.shape()));
}

void run(Queue& queue, const AddChannelBias& op) {
  const Validator check(queue, signature_of(op));
  run(queue, Combine{.a = op.x,
                     .b = op.bias.strided(op.x.shape(), {0, op.bias.stride(0), 0, 0, 0}),
                     .out = op.out});
}

void run(Queue& queue, const TemporalUnshuffle& op) {
  const Validator check(queue, signature_of(op));
  check("x").extent_multiple(1, 2);
  const Shape& shape = op.x.shape();
  check("out").shape({shape[0], shape[1] / 2, shape[2] * 2, shape[3], shape[4]});
  const Tensor from = op.x.reshape({shape[0], 2, shape[1] / 2, shape[2], shape[3], shape[4]})
                          .permute({0, 2, 3, 1, 4, 5});
  copy(queue, from, op.out.reshape(from.shape()));
}

void run(Queue& queue, const KeepLastFrames& op) {
  const Validator check(queue, signature_of(op));
  const int64_t frames = op.x.extent(2);
  if (frames < 2) {
    check.required("earlier");
    copy(queue, op.earlier.slice(2, frames, 2), op.out.slice(2, 0, 2 - frames));
  }
  const int64_t kept = std::min<int64_t>(frames, 2);
  copy(queue, op.x.slice(2, frames - kept, frames), op.out.slice(2, 2 - kept, 2));
}

void run(Queue& queue, const Patchify& op) {
  const Validator check(queue, signature_of(op));
  check("weight").narrow_float();
  const Shape patch(op.weight.shape().begin() + 1, op.weight.shape().end());
  const Tensor from = patches_of(check, "x", op.x, patch);
  const int64_t size = element_count(patch);
  const Tensor rows = queue.scratch(queue.device().activation_type(op.weight.dtype()),
                                    {from.element_count() / size, size});
  check("out").shape({rows.extent(0), op.weight.extent(0)});
  copy(queue, from, rows.reshape(from.shape()));
  run(queue,
      Linear{.a = rows, .weight = op.weight.reshape({op.weight.extent(0), size}), .out = op.out});
}

void run(Queue& queue, const Unpatchify& op) {
  const Validator check(queue, signature_of(op));
  check("weight").narrow_float();
  const Shape patch(op.weight.shape().begin(), op.weight.shape().end() - 1);
  const Tensor to = patches_of(check, "out", op.out, patch);
  const int64_t size = element_count(patch);
  const Tensor rows = queue.scratch(DType::kF32, {to.element_count() / size, size});
  check("x").shape({rows.extent(0), op.weight.extent(3)});
  run(queue,
      Linear{.a = op.x, .weight = op.weight.reshape({size, op.weight.extent(3)}), .out = rows});
  if (!op.bias) return copy(queue, rows.reshape(to.shape()), to);
  run(queue, Combine{.a = rows.reshape(to.shape()),
                     .b = op.bias.strided(to.shape(), {0, 0, 0, op.bias.stride(0), 0, 0}),
                     .out = to});
}

void add_layout_ops(OpList& list) {
  list.add<VideoToTokens>(signature_of);
  list.add<AddChannelBias>(signature_of);
  list.add<TemporalUnshuffle>(signature_of);
  list.add<KeepLastFrames>(signature_of);
  list.add<Patchify>(signature_of);
  list.add<Unpatchify>(signature_of);
}

}  // namespace quark::ops
