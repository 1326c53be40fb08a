#include "ops/noise/noise.h"

#include <numbers>

#include "lang/kernel.h"
#include "ops/define.h"
#include "quark/lang/math.h"

namespace quark::ops {

using namespace lang;

namespace {

Signature signature_of(const Noise& op) {
  return {.op = "noise",
          .fields = {{"streams", op.streams, "i32 [W, 4]"},
                     {"out", op.out, "out f32 contiguous [W, N]"}},
          .allows_empty = false};
}

using Words = std::array<U32, 4>;

Words philox(Words counter, U32 key_low, U32 key_high) {
  constexpr uint32_t kFirst = 0xD2511F53;
  constexpr uint32_t kSecond = 0xCD9E8D57;
  for (int round = 0; round < 10; ++round) {
    counter = {mul_high(counter[2], kSecond) ^ counter[1] ^ key_low, counter[2] * kSecond,
               mul_high(counter[0], kFirst) ^ counter[3] ^ key_high, counter[0] * kFirst};
    key_low = key_low + 0x9E3779B9U;
    key_high = key_high + 0xBB67AE85U;
  }
  return counter;
}

/// Near 1 the hardware's logarithm has only an absolute accuracy, which a square root would
/// magnify.
F32 minus_ln(F32 unit) {
  const F32 gap = 1 - unit;
  const F32 series = gap * fma(gap, fma(gap, fma(gap, 1.0 / 4, 1.0 / 3), 1.0 / 2), 1);
  return select(gap < 1.0 / 32, series, log2(unit) * -std::numbers::ln2);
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
    const Words words = philox({bitcast<U32>(quad), 0, stream(2), stream(3)}, stream(0), stream(1));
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
    dispatch(queue, op, detail::compute_on_host, launch_kernel);
}

void add_noise_ops(OpList& list) { list.add<Noise>(signature_of); }

}  // namespace quark::ops
