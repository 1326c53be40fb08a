#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "kernels/random.h"
#include "ops/define.h"
#include "quark/ops/noise.h"

namespace quark::ops {
namespace {

Signature signature_of(const Noise& op) {
  return {.op = "noise",
          .fields = {{"streams", op.streams, "i32 [W, 4]"},
                     {"out", op.out, "out f32 contiguous [W, N]"}},
          .allows_empty = false};
}

constexpr int64_t kPiece = 4096;

std::array<float, 4> box_muller(const std::array<uint32_t, 4>& words) {
  std::array<float, 4> normals{};
  for (size_t i = 0; i < words.size(); i += 2) {
    const double radius = std::sqrt(-2 * std::log(((words[i] >> 8) + 1) * 0x1p-24));
    const double angle = std::numbers::pi * ((words[i + 1] >> 8) * 0x1p-23 - 1);
    normals[i] = static_cast<float>(radius * std::cos(angle));
    normals[i + 1] = static_cast<float>(radius * std::sin(angle));
  }
  return normals;
}

void compute_on_host(const Noise& op) {
  const int64_t n = op.out.extent(1);
  const int64_t pieces = ceil_div(n, kPiece);
  parallel_for(op.out.extent(0) * pieces, [&](int64_t index) {
    const int64_t world = index / pieces;
    const int64_t first = index % pieces * kPiece;
    const uint32_t* stream = op.streams.data<uint32_t>() + world * op.streams.stride(0);
    for (int64_t i = first; i < std::min(n, first + kPiece); i += 4) {
      const std::array<uint32_t, 4> counter = {static_cast<uint32_t>(i / 4), 0, stream[2],
                                               stream[3]};
      const std::array<float, 4> normals = box_muller(philox(counter, stream[0], stream[1]));
      std::copy_n(normals.begin(), std::min<int64_t>(4, n - i), host::floats_at(op.out, world, i));
    }
  });
}

void noise_kernel(const Arguments& arguments) {
  const Argument streams = arguments["streams"];
  const Argument out = arguments["out"];
  const int count = out.extent(1);
  const int quads = ceil_div(count, 4);

  for_each_item(int64_t{out.extent(0)} * quads, [&](I32 item) {
    const I32 world = item / quads;
    const I32 quad = item % quads;
    const auto stream = [&](int field) {
      return bitcast<U32>(load_int(streams.input().advanced(world, streams.stride(0)) + field));
    };
    const auto words =
        philox<U32>({bitcast<U32>(quad), 0, stream(2), stream(3)}, stream(0), stream(1));
    const auto write = [&](int offset, F32 value) {
      const I32 index = quad * 4 + offset;
      store_floats(out.output().advanced(world, count) + index, {value}, index < count);
    };
    for (const int first : {0, 2}) {
      const F32 radius = sqrt(2 * minus_ln(convert<F32>((words[first] >> 8) + 1) * 0x1p-24));
      const F32 angle = (convert<F32>(words[first + 1] >> 8) * 0x1p-23 - 1) * std::numbers::pi;
      write(first, radius * cos(angle));
      write(first + 1, radius * sin(angle));
    }
  });
}

void launch_kernel(Queue& queue, const Noise& op) { launch(queue, signature_of(op), noise_kernel); }

}  // namespace

void run(Queue& queue, const Noise& op) {
  if (Validator(queue, signature_of(op)).has_work())
    dispatch(queue, op, compute_on_host, launch_kernel);
}

void add_noise_ops(OpList& list) { list.add<Noise>(signature_of); }

}  // namespace quark::ops
