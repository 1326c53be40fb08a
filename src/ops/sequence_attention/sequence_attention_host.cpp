#include <algorithm>
#include <numeric>
#include <vector>

#include "core/check.h"
#include "core/convert.h"
#include "core/parallel.h"
#include "ops/host/simd.h"
#include "ops/sequence_attention/sequence_attention.h"

namespace quark::ops::detail {
namespace {

using Floats = std::vector<float>;

std::byte* head_at(const Tensor& tensor, int64_t outer, int64_t token, int64_t head) {
  const Shape& strides = tensor.strides();
  return tensor.address() +
         (outer * strides[0] + token * strides[1] + head * strides[2]) * size_of(tensor.dtype());
}

/// One head of one sequence's keys or values, from `first` up to `end`.
Floats gather(const SequenceAttention& op, const Tensor& from, int64_t sequence, int64_t head,
              int64_t first, int64_t end) {
  const int64_t size = from.extent(3);
  const int64_t page = from.extent(1);
  Floats rows((end - first) * size);
  for (int64_t key = first; key < end; ++key) {
    const int64_t block =
        op.block_table
            ? op.block_table.data<int32_t>()[sequence * op.block_table.stride(0) + key / page]
            : sequence;
    require(block >= 0 && block < from.extent(0), "attention: a block must be below {}, but got {}",
            from.extent(0), block);
    convert_elements(head_at(from, block, key % page, head), from.dtype(),
                     &rows[(key - first) * size], DType::kF32, size);
  }
  return rows;
}

Floats attend(const Floats& query, const float* keys, const float* values, int64_t count) {
  const size_t size = query.size();
  Floats weights(count);
  Floats result(size);
  if (count == 0) return result;
  for (int64_t key = 0; key < count; ++key)
    weights[key] = std::transform_reduce(query.begin(), query.end(), keys + key * size, 0.0F);
  const float largest = std::ranges::max(weights);
  for (float& weight : weights) weight = std::exp(weight - largest);
  host::scale(weights, static_cast<float>(1 / std::reduce(weights.begin(), weights.end(), 0.0)));
  for (int64_t key = 0; key < count; ++key) {
    for (size_t i = 0; i < size; ++i) result[i] += weights[key] * values[key * size + i];
  }
  return result;
}

}  // namespace

void compute_on_host(const SequenceAttention& op) {
  const int64_t tokens = op.queries.extent(1);
  const int64_t size = op.queries.extent(3);
  const int64_t key_heads = op.keys.extent(2);
  const int64_t group = op.queries.extent(2) / key_heads;
  parallel_for(op.queries.extent(0) * key_heads, [&](int64_t task) {
    const int64_t sequence = task / key_heads;
    const int64_t room = capacity_of(op);
    const int64_t length =
        op.lengths ? std::clamp<int64_t>(
                         op.lengths.data<int32_t>()[sequence * op.lengths.stride(0)], 0, room)
                   : room;
    const auto end_for = [&](int64_t token) {
      return op.causal ? std::max<int64_t>(length - tokens + token + 1, 0) : length;
    };
    const auto first_for = [&](int64_t token) {
      return op.window > 0 ? std::max<int64_t>(end_for(token) - op.window, 0) : 0;
    };
    const Floats keys = gather(op, op.keys, sequence, task % key_heads, first_for(0), length);
    const Floats values = gather(op, op.values, sequence, task % key_heads, first_for(0), length);

    Floats query(size);
    for (int64_t row = 0; row < tokens * group; ++row) {
      const int64_t token = row / group;
      const int64_t head = task % key_heads * group + row % group;
      convert_elements(head_at(op.queries, sequence, token, head), op.queries.dtype(), query.data(),
                       DType::kF32, size);
      host::scale(query, scale_of(op));
      const int64_t skipped = (first_for(token) - first_for(0)) * size;
      const Floats result = attend(query, keys.data() + skipped, values.data() + skipped,
                                   end_for(token) - first_for(token));
      convert_elements(result.data(), DType::kF32, head_at(op.out, sequence, token, head),
                       op.out.dtype(), size);
    }
  });
}

}  // namespace quark::ops::detail
