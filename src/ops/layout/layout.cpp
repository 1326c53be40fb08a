// Each is a copy between views, so none has a kernel of its own.
#include "quark/ops/layout.h"

#include "ops/validate.h"
#include "quark/ops/copy.h"
#include "quark/ops/linear.h"
#include "runtime/device.h"

namespace quark::ops {
namespace {

Validator check_video(std::string_view name, const Queue& queue, const Tensor& x) {
  const Validator check(name, queue.device(), /*allows_empty=*/true);
  check.required("x", x).any_float().shape({kAny, kAny, kAny, kAny, kAny});
  return check;
}

Shape with(Shape shape, int axis, int64_t extent) {
  shape[axis] = extent;
  return shape;
}

void copy(Queue& queue, const Tensor& from, const Tensor& to) {
  run(queue, Copy{.from = from, .to = to});
}

/// An image as [B, H, W, C, P, Q].
Tensor patches_of(const Validator& check, std::string_view name, const Tensor& image,
                  const Shape& patch) {
  check.that(element_count(patch) > 0, "a patch must have elements, but is {}", to_string(patch));
  check.required(name, image)
      .any_float()
      .shape({kAny, patch[0], kAny, kAny})
      .extent_multiple(2, patch[1])
      .extent_multiple(3, patch[2]);
  return image
      .reshape({image.extent(0), patch[0], image.extent(2) / patch[1], patch[1],
                image.extent(3) / patch[2], patch[2]})
      .permute({0, 2, 4, 1, 3, 5});
}

}  // namespace

void run(Queue& queue, const VideoToTokens& op) {
  const Validator check = check_video("video_to_tokens", queue, op.x);
  const Tensor from = op.x.permute({0, 2, 3, 4, 1});
  check.required("out", op.out)
      .any_float()
      .shape({from.extent(0), from.extent(1) * from.extent(2) * from.extent(3), from.extent(4)});
  copy(queue, from, op.out.reshape(from.shape()));
}

void run(Queue& queue, const AddChannelBias& op) {
  const Validator check = check_video("add_channel_bias", queue, op.x);
  check.required("bias", op.bias).any_float().shape({op.x.extent(1)});
  check.required("out", op.out).any_float().shape(op.x.shape());
  run(queue, Combine{.a = op.x,
                     .b = op.bias.strided(op.x.shape(), {0, op.bias.stride(0), 0, 0, 0}),
                     .out = op.out});
}

void run(Queue& queue, const TemporalUnshuffle& op) {
  const Validator check = check_video("temporal_unshuffle", queue, op.x);
  check.required("x", op.x).extent_multiple(1, 2);
  const Shape& shape = op.x.shape();
  check.required("out", op.out)
      .any_float()
      .shape(with(with(shape, 1, shape[1] / 2), 2, shape[2] * 2));
  const Tensor from = op.x.reshape({shape[0], 2, shape[1] / 2, shape[2], shape[3], shape[4]})
                          .permute({0, 2, 3, 1, 4, 5});
  copy(queue, from, op.out.reshape(from.shape()));
}

void run(Queue& queue, const KeepLastFrames& op) {
  const Validator check = check_video("keep_last_frames", queue, op.x);
  const int64_t frames = op.x.extent(2);
  check.required("out", op.out).any_float().shape(with(op.x.shape(), 2, 2));
  check.optional("earlier", op.earlier).any_float().shape(op.out.shape());
  if (frames < 2) {
    check.required("earlier", op.earlier);
    copy(queue, op.earlier.slice(2, frames, 2), op.out.slice(2, 0, 2 - frames));
  }
  const int64_t kept = std::min<int64_t>(frames, 2);
  copy(queue, op.x.slice(2, frames - kept, frames), op.out.slice(2, 2 - kept, 2));
}

void run(Queue& queue, const Patchify& op) {
  const Validator check("patchify", queue.device(), /*allows_empty=*/true);
  check.required("weight", op.weight).narrow_float().shape({kAny, kAny, kAny, kAny}).contiguous();
  const Shape patch(op.weight.shape().begin() + 1, op.weight.shape().end());
  const Tensor from = patches_of(check, "x", op.x, patch);
  const int64_t size = element_count(patch);
  const Tensor rows = queue.scratch(queue.device().activation_type(op.weight.dtype()),
                                    {from.element_count() / size, size});
  check.required("out", op.out).shape({rows.extent(0), op.weight.extent(0)});
  copy(queue, from, rows.reshape(from.shape()));
  run(queue,
      Linear{.a = rows, .weight = op.weight.reshape({op.weight.extent(0), size}), .out = op.out});
}

void run(Queue& queue, const Unpatchify& op) {
  const Validator check("unpatchify", queue.device(), /*allows_empty=*/true);
  check.required("weight", op.weight).narrow_float().shape({kAny, kAny, kAny, kAny}).contiguous();
  const Shape patch(op.weight.shape().begin(), op.weight.shape().end() - 1);
  const Tensor to = patches_of(check, "out", op.out, patch);
  const int64_t size = element_count(patch);
  const Tensor rows = queue.scratch(DType::kF32, {to.element_count() / size, size});
  check.required("x", op.x).shape({rows.extent(0), op.weight.extent(3)});
  check.optional("bias", op.bias).any_float().shape({patch[0]});
  run(queue,
      Linear{.a = op.x, .weight = op.weight.reshape({size, op.weight.extent(3)}), .out = rows});
  if (!op.bias) return copy(queue, rows.reshape(to.shape()), to);
  run(queue, Combine{.a = rows.reshape(to.shape()),
                     .b = op.bias.strided(to.shape(), {0, 0, 0, op.bias.stride(0), 0, 0}),
                     .out = to});
}

}  // namespace quark::ops
