#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "core/check.h"
#include "core/parallel.h"
#include "ops/attention/attention.h"
#include "ops/host/panels.h"
#include "ops/host/rows.h"

namespace quark::ops::detail {
namespace {

constexpr int64_t kBlockTokens = 64;
constexpr int64_t kBlockKeys = 128;

std::span<const int32_t> pages_of(const Attention& op, int64_t world) {
  const int32_t* row = op.segments.data<int32_t>() + world * op.segments.stride(0);
  const int64_t most = op.segments.extent(1) - 1;
  require(row[0] >= 1 && row[0] <= most, "attention: a world must have 1 to {} pages, but got {}",
          most, row[0]);
  const std::span<const int32_t> pages(row + 1, row[0]);
  for (const int32_t page : pages) {
    require(page >= 0 && page < op.keys.extent(0), "attention: a page must be below {}, but got {}",
            op.keys.extent(0), page);
  }
  return pages;
}

/// softmax(q k^T) v for some queries, over keys that arrive a block at a time. Where scores are
/// bounded, the blocks' numerators and denominators simply add.
class Softmax {
 public:
  void reset(int64_t rows, int64_t head_size, bool keeps_maximum) {
    largest_.assign(keeps_maximum ? rows : 0, std::numeric_limits<float>::lowest());
    rows_ = rows;
    head_size_ = head_size;
    queries_.resize(rows * head_size);
    numerators_.assign(rows * head_size, 0.0F);
    denominators_.assign(rows, 0.0F);
  }

  std::span<float> queries() { return queries_; }

  /// `keys` and `values` are [count, head size].
  void attend(const Tensor& keys, const Tensor& values) {
    const int64_t count = keys.extent(0);
    scores_.assign(rows_ * count, 0.0F);
    panels_.resize(head_size_, count);
    panels_.set_transposed(0, head_size_, keys.address(), DType::kF32, head_size_);
    panels_.multiply_into({scores_.data(), count}, {queries_.data(), head_size_}, rows_);
    for (int64_t row = 0; row < rows_; ++row) {
      const std::span<float> scores = std::span(scores_).subspan(row * count, count);
      if (largest_.empty()) {
        denominators_[row] += host::exponentiate(scores);
      } else {
        weigh_below_largest(scores, row);
      }
    }
    panels_.resize(count, head_size_);
    if (values.stride(1) == 1) {
      panels_.set({values.data<float>(), head_size_});
    } else {
      panels_.set_transposed(0, count, values.address(), DType::kF32, values.stride(1));
    }
    panels_.multiply_into({numerators_.data(), head_size_}, {scores_.data(), count}, rows_);
  }

  std::span<float> finish() {
    for (int64_t row = 0; row < rows_; ++row) {
      host::scale(std::span(numerators_).subspan(row * head_size_, head_size_),
                  1 / denominators_[row]);
    }
    return numerators_;
  }

 private:
  void weigh_below_largest(std::span<float> scores, int64_t row) {
    const float largest = std::max(largest_[row], std::ranges::max(scores));
    const float shrinkage = std::exp(largest_[row] - largest);
    largest_[row] = largest;
    host::scale(std::span(numerators_).subspan(row * head_size_, head_size_), shrinkage);
    float total = 0;
    for (float& score : scores) total += score = std::exp(score - largest);
    denominators_[row] = denominators_[row] * shrinkage + total;
  }

  int64_t rows_ = 0;
  int64_t head_size_ = 0;
  std::vector<float> queries_;
  std::vector<float> scores_;
  std::vector<float> numerators_;
  std::vector<float> denominators_;
  std::vector<float> largest_;
  host::Panels panels_;
};

}  // namespace

void compute_on_host(const Attention& op) {
  const int64_t key_heads = op.keys.extent(1);
  const int64_t tokens = op.keys.extent(2);
  const int64_t head_size = op.keys.extent(3);
  const int64_t width = op.queries.extent(1) / key_heads;  // Of the heads that share a key head.
  const int64_t blocks = ceil_div(tokens, kBlockTokens);

  parallel_for(op.segments.extent(0) * key_heads * blocks, [&](int64_t index) {
    const int64_t world = index / blocks / key_heads;
    const int64_t head = index / blocks % key_heads;
    const int64_t first_token = index % blocks * kBlockTokens;
    const int64_t first_row = world * tokens + first_token;
    const int64_t rows = std::min(kBlockTokens, tokens - first_token);

    thread_local Softmax softmax;
    softmax.reset(rows * width / head_size, head_size, op.keeps_maximum);
    for (int64_t i = 0; i < rows; ++i) {
      host::load(softmax.queries().subspan(i * width, width), op.queries, first_row + i,
                 head * width);
    }
    host::scale(softmax.queries(), static_cast<float>(op.scale));

    for (const int32_t page : pages_of(op, world)) {
      for (int64_t key = 0; key < tokens; key += kBlockKeys) {
        const auto block_of = [&](const Tensor& cache) {
          return cache.select(0, page).select(0, head).slice(0, key,
                                                             std::min(tokens, key + kBlockKeys));
        };
        softmax.attend(block_of(op.keys), block_of(op.values));
      }
    }

    const std::span<float> out = softmax.finish();
    for (int64_t i = 0; i < rows; ++i) {
      const std::span<float> row = out.subspan(i * width, width);
      if (op.out_squares) host::store_square_sums(row, op.out_squares, first_row + i, head * width);
      if (op.out_block_scales)
        host::scale_blocks(row, op.out_block_scales, first_row + i, head * width);
      host::store(row, op.out, first_row + i, head * width);
    }
  });
}

}  // namespace quark::ops::detail
