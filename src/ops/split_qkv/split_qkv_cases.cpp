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

  Rows packed() const { return {tokens, (heads + 2 * key_heads) * size, dtype}; }
  Work work() const { return packed().work(2 * size_of(dtype)); }

  SplitQkv build(Operands& make) const {
    const auto weight = [&](int64_t count) {
      return Rows{1, norms == kEachHead ? size : count * size}.groups(make, norms != kNoNorm, 1);
    };
    const auto table = [&] {
      return pairs == kNoRope ? Tensor() : make.random(kF32, {tokens, size / 2});
    };
    return {.packed = packed().input(make, bell(0, 2)),
            .bias = packed().groups(make, bias, 0),
            .query_weight = weight(heads),
            .key_weight = weight(key_heads),
            .cos = table(),
            .sin = table(),
            .rotates_halves = pairs == kHalves,
            .offset = offset ? make.integers({1}, {&*offset, 1}) : Tensor(),
            .queries = make.output("queries", dtype, {tokens, heads, size}),
            .keys = make.output("keys", dtype, {cache, key_heads, size}),
            .values = make.output("values", dtype, {cache, key_heads, size})};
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
  add("before_the_cache", {.tokens = 3,
                           .heads = 2,
                           .size = 256,
                           .norms = kNoNorm,
                           .pairs = kNoRope,
                           .dtype = kF16,
                           .offset = -1});
}

}  // namespace quark::ops
