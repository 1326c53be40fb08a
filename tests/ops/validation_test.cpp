// Each test takes a valid op from the case list, breaks one thing, and reads the message.
#include <gtest/gtest.h>

#include <cmath>

#include "ops/attention/attention.h"
#include "ops/cases/case.h"
#include "ops/conv/conv.h"
#include "ops/gemm/gemm.h"
#include "ops/pixels/pixels.h"
#include "ops/qkv/qkv.h"
#include "quark/ops/copy.h"
#include "quark/ops/noise.h"
#include "quark/ops/norm.h"
#include "runtime/device.h"
#include "support/errors.h"

namespace quark::ops {

using namespace kernels;

namespace {

using enum DType;

template <class Op>
class Breaker {
 public:
  Breaker(std::string_view device, std::string_view name)
      : stream_(open_device(device)->create_stream()) {
    Operands operands(*stream_, 1);
    op_ = std::any_cast<Op>(find_case(name).build(operands));
  }

  const Op* operator->() const { return &op_; }
  Tensor empty(DType dtype, const Shape& shape) const {
    return Tensor::empty(stream_->device(), dtype, shape);
  }

  testing::AssertionResult refuses(std::string_view message) const {
    return test::throws([&] { run(*stream_, op_); }, message);
  }

  template <class Field, class Owner>
  testing::AssertionResult refuses(Field Owner::* field, const std::type_identity_t<Field>& value,
                                   std::string_view message) const {
    Op broken = op_;
    broken.*field = value;
    return test::throws([&] { run(*stream_, broken); }, message);
  }

 private:
  std::unique_ptr<Stream> stream_;
  Op op_;
};

TEST(Validation, Gemm) {
  const Breaker<Gemm> op("sim", "gemm/branch_end");
  EXPECT_TRUE(op.refuses(&Gemm::a, {}, "gemm: 'a' is required, but got nothing"));
  EXPECT_TRUE(op.refuses(&Gemm::a, op.empty(kF32, {128, 192}),
                         "gemm: 'a' must be f16, bf16 or e4m3, but got f32 [128, 192]"));
  EXPECT_TRUE(op.refuses(&Gemm::a, op->a.slice(0, 0, 0), "'out' must have the shape [0, 256]"));
  EXPECT_TRUE(
      op.refuses(&Gemm::a, op.empty(kBf16, {128, 200}).slice(1, 1, 193), "an address 2 past one"));
  EXPECT_TRUE(op.refuses(&Gemm::a, op->a.permute({1, 0}), "contiguous from axis 1 on"));
  EXPECT_TRUE(op.refuses(&Gemm::a, op.empty(kBf16, {128, 196}).slice(1, 0, 192),
                         "step by a multiple of 16 bytes along axis 0, but got bf16 [128, 192] "
                         "with strides [196, 1]"));
  EXPECT_TRUE(op.refuses(&Gemm::weight, op.empty(kBf16, {256, 64}),
                         "'weight' must have the shape [*, 192], but got bf16 [256, 64]"));
  EXPECT_TRUE(op.refuses(&Gemm::weight, op.empty(kF16, {256, 192}), "'weight' must be bf16"));
  EXPECT_TRUE(op.refuses(&Gemm::weight, Tensor::empty(*open_device("cpu"), kBf16, {256, 192}),
                         "queue's device (sim), but got a tensor on another (cpu)"));
  EXPECT_TRUE(op.refuses(&Gemm::a_squares,
                         op.empty(kF32, {769}).slice(0, 1, 769).reshape({8, 6, 16}),
                         "'a_squares' must start at a multiple of 16 bytes"));
  EXPECT_TRUE(op.refuses(&Gemm::a_squares, op.empty(kF32, {8, 5, 16}), "shape [8, 6, 16]"));
  EXPECT_TRUE(
      op.refuses(&Gemm::bias, op.empty(kF32, {3, 256}), "split 128 rows into equal groups"));
  EXPECT_TRUE(op.refuses(&Gemm::out, op.empty(kI32, {128, 256}), "must be f32, f16, bf16 or e4m3"));
  EXPECT_TRUE(op.refuses(&Gemm::a, op->next_a.slice(1, 0, 192), "'next_a' must not overlap 'a'"));
  EXPECT_TRUE(op.refuses(&Gemm::next_a, {}, "'next_a' is required"));

  EXPECT_TRUE(op.refuses(&Gemm::f16_accum, true, "'f16_accum' needs operands of f16"));

  const Breaker<Gemm> int8("sim", "gemm/int8_end");
  EXPECT_TRUE(int8.refuses(&Gemm::next_block_scales, {}, "'next_a' must be f32, f16"));
  EXPECT_TRUE(int8.refuses(&Gemm::next_block_scales, int8->a_block_scales, "shape [8, 2, 16]"));
  EXPECT_TRUE(op.refuses(&Gemm::a_block_scales, op.empty(kF32, {8, 3, 16}), "'a' must be i8"));

  const Breaker<Gemm> host("cpu", "gemm/one_tile");
  EXPECT_TRUE(host.refuses(&Gemm::a, host.empty(kI32, {64, 64}), "'a' must be f32"));
  EXPECT_TRUE(host.refuses(&Gemm::out, {}, "'out' is required"));
}

TEST(Validation, Qkv) {
  const Breaker<Qkv> op("cpu", "qkv/layer");
  EXPECT_TRUE(op.refuses(&Qkv::pages, op.empty(kI32, {2}),
                         "qkv: 'a' must have a row for each of 2 x 128 tokens, but got 128"));
  EXPECT_TRUE(op.refuses(&Qkv::queries, {}, "'weight' must have the shape [256, 128]"));
  EXPECT_TRUE(op.refuses(&Qkv::values, op->values.slice(0, 0, 2), "'values' must have the shape"));
  EXPECT_TRUE(
      op.refuses(&Qkv::token_angles, op->world_angles, "shape [128, *], but got f32 [1, 32]"));
  EXPECT_TRUE(op.refuses(&Qkv::first_values, {}, "'first_values' is required"));
  *op->pages.data<int32_t>() = 3;
  EXPECT_TRUE(op.refuses("qkv: a page must be below 3, but got 3"));
}

TEST(Validation, Attention) {
  const Breaker<Attention> kernel("sim", "attention/one_segment");
  EXPECT_TRUE(kernel.refuses(&Attention::values, kernel->values.reinterpret(kF16),
                             "'values' must be bf16"));

  const Breaker<Attention> op("cpu", "attention/one_segment");
  EXPECT_TRUE(op.refuses(&Attention::scale, HUGE_VALF, "'scale' must be finite, but got inf"));
  *op->block_table.data<int32_t>() = 2;
  EXPECT_TRUE(op.refuses("attention: a page must be below 2, but got 2"));
  *op->lengths.data<int32_t>() = 0;
  EXPECT_TRUE(op.refuses("1 to 1 pages, but got 0"));

  const Breaker<FrameAttention> frames("cpu", "frame_attention/ragged");
  EXPECT_TRUE(
      frames.refuses(&FrameAttention::segments, frames.empty(kI32, {2, 1}), "a count and a page"));
  Recording recording(frames->out.device().shared_from_this());
  const auto attend = [&](const Shape& rows, const Shape& pages) {
    const Tensor cache = frames.empty(kF32, pages);
    run(recording, FrameAttention{frames.empty(kF32, rows),
                                  cache,
                                  cache,
                                  frames->segments,
                                  {},
                                  frames.empty(kF32, rows)});
  };
  EXPECT_REFUSED(attend({10, 96}, {3, 2, 5, 32}), "multiple of 64 along axis 1");
  EXPECT_REFUSED(attend({10, 96}, {3, 2, 5, 48}), "head size must be 32, 64 or 128, but got 48");
}

TEST(Validation, Conv) {
  const Breaker<Conv> op("sim", "conv/plain");
  EXPECT_TRUE(op.refuses(&Conv::input, op.empty(kF16, {1, 1, 16, 16, 12}),
                         "conv: 'input' must have a multiple of 8 along axis 4"));
  EXPECT_TRUE(op.refuses(&Conv::input, op->input.slice(3, 0, 8), "contiguous from axis 2 on"));
  EXPECT_TRUE(op.refuses(&Conv::second_input, op->input, "shape [*, *, *, 128]"));
  EXPECT_TRUE(op.refuses(&Conv::weight, op.empty(kF16, {64, 3, 1, 64}), "square, but got 3 x 1"));
  EXPECT_TRUE(op.refuses(&Conv::stride, 0, "'stride' must be positive, but got 0"));
  EXPECT_TRUE(op.refuses(&Conv::stride, 2, "'out' must have the shape [1, 1, 8, 8, 64]"));
  EXPECT_TRUE(op.refuses(&Conv::spread, true, "'spread' needs a 2 x 2 window"));
}

TEST(Validation, Copies) {
  const Breaker<Copy> copy("cpu", "copy/dense");
  EXPECT_TRUE(
      copy.refuses(&Copy::to, copy.empty(kF16, {3}), "copy: 'to' must have the shape [5003]"));

  const Breaker<CopyRows> op("cpu", "copy_rows/scatter");
  EXPECT_TRUE(op.refuses(&CopyRows::from, op.empty(kF32, {3, 8}),
                         "multiple of 16 bytes, but got 32 and 2080"));
  EXPECT_TRUE(op.refuses(&CopyRows::from, op.empty(kF32, {}), "must have rows"));
  EXPECT_TRUE(op.refuses(&CopyRows::to_rows, {}, "read as written, but got 3 and 6"));
  *op->to_rows.data<int32_t>() = -1;
  EXPECT_TRUE(op.refuses("copy_rows: a row must be below 6, but got -1"));
}

TEST(Validation, ACopyOfBillionsIsCutIntoKernels) {
  const std::shared_ptr<Device> device = open_offline_device(ir::Target::parse("sm_80"));
  const Tensor video = Tensor::empty(*device, kBf16, {128, 81, 480, 833});
  Recording recording(device);
  run(recording, Copy{.from = video, .to = video});
  int64_t copied = 0;
  for (const Command& command : recording.commands())
    copied += std::get<Launch>(command).arguments[0].element_count();
  EXPECT_EQ(copied, video.element_count());
}

TEST(Validation, NoiseNormAndPixels) {
  const Breaker<Noise> noise("cpu", "noise/worlds");
  EXPECT_TRUE(
      noise.refuses(&Noise::out, noise->out.slice(1, 0, 8), "noise: 'out' must be contiguous"));
  const Breaker<Norm> norm("cpu", "norm/head");
  EXPECT_TRUE(norm.refuses(&Norm::shift, norm.empty(kBf16, {5, 256}),
                           "norm: 'shift' must split 32 rows into equal groups"));
  const Breaker<CellsToPixels> pixels("cpu", "cells_to_pixels/same_size");
  EXPECT_TRUE(pixels.refuses(&CellsToPixels::cells, pixels.empty(kF32, {2, 8, 16, 12}),
                             "cells_to_pixels: 'cells' must have the shape [2, *, *, 16]"));
}

}  // namespace
}  // namespace quark::ops
