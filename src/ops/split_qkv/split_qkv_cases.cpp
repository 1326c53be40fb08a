#include <numeric>
#include <optional>

#include "ops/cases/shapes.h"
#include "quark/ops/split_qkv.h"

namespace quark::ops {
namespace {

struct SplitSpec {
  static constexpr std::string_view kOp = "split_qkv";

  enum Norms : uint8_t { kNoNorm, kEachHead, kAllHeads };
  enum Pairs : uint8_t { kNoRope, kAdjacent, kHalves };

  int64_t tokens = 0;
  int64_t heads = 0;
  int64_t key_heads = heads;
  int64_t size = 128;
  Norms norms = kEachHead;
  Pairs pairs = kAdjacent;
  bool bias = false;
  DType dtype = kBf16;
  std::optional<int32_t> offset;
  int64_t cache = tokens;
  int64_t page = 0;  // If there is one, two sequences go to a pool, and the first has padding.
  bool has_table = false;

  Rows packed() const { return {tokens, (heads + 2 * key_heads) * size, dtype}; }
  Work work() const { return packed().work(2 * size_of(dtype)); }

  Tensor positions(Operands& make) const {
    std::vector<int32_t> values(tokens);
    std::iota(values.begin(), values.end(), -1);
    return make.integers({tokens}, values);
  }

  SplitQkv build(Operands& make) const {
    const auto weight = [&](int64_t count) {
      return Rows{1, norms == kEachHead ? size : count * size}.groups(make, norms != kNoNorm, 1);
    };
    const auto table = [&] {
      return pairs == kNoRope ? Tensor() : make.random(kF32, {tokens, size / 2});
    };
    const Shape cached =
        page > 0 ? Shape{has_table ? 6 : 2, page, key_heads, size} : Shape{cache, key_heads, size};
    constexpr std::array kBlocks = {4, 0, 2, 1, 5, 3};
    return {.packed = packed().input(make, bell(0, 2)),
            .bias = packed().groups(make, bias, 0),
            .query_weight = weight(heads),
            .key_weight = weight(key_heads),
            .cos = table(),
            .sin = table(),
            .rotates_halves = pairs == kHalves,
            .offset = offset ? make.integers({1}, {&*offset, 1}) : Tensor(),
            .positions = page > 0 ? positions(make) : Tensor(),
            .block_table = has_table ? make.integers({2, 3}, kBlocks) : Tensor(),
            .queries = make.output("queries", dtype, {tokens, heads, size}),
            .keys = make.output("keys", dtype, cached),
            .values = make.output("values", dtype, cached)};
  }
};

}  // namespace

void add_split_qkv_cases(CaseList& list) {
  using enum SplitSpec::Norms;
  using enum SplitSpec::Pairs;
  const auto add = list.adder<SplitSpec>(kSmall);
  const auto add_production = list.adder<SplitSpec>(kProduction);
  add_production("each_head", {.tokens = 1024, .heads = 24, .pairs = kHalves});
  add_production("all_40_heads", {.tokens = 1024, .heads = 40, .norms = kAllHeads, .bias = true});
  add("empty", {.heads = 2});
  add("grouped", {.tokens = 5, .heads = 6, .key_heads = 1, .size = 64, .bias = true});
  add("all_heads",
      {.tokens = 2, .heads = 11, .key_heads = 3, .norms = kAllHeads, .pairs = kHalves});
  add("past_the_cache", {.tokens = 6,
                         .heads = 1,
                         .size = 16,
                         .pairs = kHalves,
                         .dtype = kF32,
                         .offset = 5,
                         .cache = 9});
  add_production("16_heads_of_72", {.tokens = 1024, .heads = 16, .size = 72, .pairs = kHalves});
  add("heads_of_72", {.tokens = 3, .heads = 5, .size = 72, .pairs = kHalves, .bias = true});
  add("heads_of_80", {.tokens = 2, .heads = 3, .size = 80, .norms = kAllHeads, .pairs = kHalves});
  add("heads_of_512", {.tokens = 2, .heads = 2, .key_heads = 1, .size = 512});
  add("paged", {.tokens = 12, .heads = 4, .key_heads = 2, .page = 3, .has_table = true});
  add("batched", {.tokens = 8, .heads = 1, .size = 8, .pairs = kHalves, .page = 6});
  add("before_the_cache", {.tokens = 3,
                           .heads = 2,
                           .size = 256,
                           .norms = kNoNorm,
                           .pairs = kNoRope,
                           .dtype = kF16,
                           .offset = -1});
}

}  // namespace quark::ops
