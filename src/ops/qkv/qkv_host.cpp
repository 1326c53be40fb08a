#include <algorithm>

#include "core/check.h"
#include "ops/host/projection.h"
#include "ops/host/rows.h"
#include "ops/host/simd.h"
#include "ops/qkv/qkv.h"

namespace quark::ops::detail {
namespace {

/// Turns each pair by its (cos, sin), and scales it.
void rotate(std::span<float> pairs, const float* angles, float factor) {
  for (size_t i = 0; i < pairs.size(); i += 2) {
    const float even = pairs[i] * factor;
    const float odd = pairs[i + 1] * factor;
    pairs[i] = even * angles[i] - odd * angles[i + 1];
    pairs[i + 1] = odd * angles[i] + even * angles[i + 1];
  }
}

void normalize_and_rotate(const Qkv& op, int64_t world, int64_t token, float gain,
                          std::span<float> head) {
  const float factor = gain * host::rms_factor(host::sum_of_squares(head), std::ssize(head));
  rotate(head.first(head.size() / 2), host::floats_at(op.token_angles, token), factor);
  rotate(head.last(head.size() / 2), host::floats_at(op.world_angles, world), factor);
}

void mix_values(const Qkv& op, int64_t row, int64_t column, std::span<float> head) {
  float* first = host::floats_at(op.first_values, row, column);
  if (op.value_mix) {
    const float mix = *op.value_mix.data<float>();
    for (size_t i = 0; i < head.size(); ++i) head[i] += mix * (first[i] - head[i]);
  } else {
    std::ranges::copy(head, first);
  }
}

}  // namespace

void compute_on_host(const Qkv& op) {
  const int64_t tokens = op.keys.extent(2);
  const int64_t head_size = op.keys.extent(3);
  const int64_t first_key = op.queries ? op.queries.extent(1) : 0;
  const int64_t first_value = first_key + op.keys.extent(1) * head_size;

  const auto page_of = [&](int64_t world) {
    return op.pages.data<int32_t>()[world * op.pages.stride(0)];
  };
  for (int64_t world = 0; world < op.pages.extent(0); ++world) {
    require(page_of(world) >= 0 && page_of(world) < op.keys.extent(0),
            "qkv: a page must be below {}, but got {}", op.keys.extent(0), page_of(world));
  }

  const auto epilogue = [&](int64_t /*matrix*/, int64_t row, int64_t column,
                            std::span<float> head) {
    const int64_t world = row / tokens;
    const int64_t token = row % tokens;
    const auto write_to_page = [&](const Tensor& cache, int64_t first_column) {
      float* const start = host::floats_at(
          cache, page_of(world), (column - first_column) * tokens + token * cache.stride(2));
      const int64_t stride = cache.stride(3);
      for (int64_t i = 0; i < head_size; ++i) start[i * stride] = head[i];
    };
    if (column < first_key) {
      normalize_and_rotate(op, world, token, op.query_scale, head);
      host::store(head, op.queries, row, column);
    } else if (column < first_value) {
      normalize_and_rotate(op, world, token, op.key_scale, head);
      write_to_page(op.keys, first_key);
    } else {
      if (op.first_values) mix_values(op, row, column - first_value, head);
      if (op.value_scales)
        host::multiply(head, host::floats_at(op.value_scales, 0, column - first_value));
      write_to_page(op.values, first_value);
    }
  };
  host::project(op.projection, 0, head_size, epilogue);
}

}  // namespace quark::ops::detail
