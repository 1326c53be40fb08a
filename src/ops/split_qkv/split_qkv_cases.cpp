#include <optional>

#include "ops/rows/cases.h"
#include "ops/split_qkv/split_qkv.h"

namespace quark::ops {
namespace {

using enum CaseSize;
using enum DType;

struct SplitSpec {
  static constexpr std::string_view kOp = "split_qkv";
  static double arithmetic_error() { return kElementwiseError; }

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
  const auto add = [&](CaseSize size, std::string_view name, const SplitSpec& spec) {
    list.add(size, name, spec);
  };
  add(kProduction, "each_head", {.tokens = 1024, .heads = 24, .pairs = kHalves});
  add(kProduction, "all_40_heads", {.tokens = 1024, .heads = 40, .norms = kAllHeads, .bias = true});
  add(kSmall, "empty", {.heads = 2});
  add(kSmall, "grouped", {.tokens = 5, .heads = 6, .key_heads = 1, .size = 64, .bias = true});
  add(kSmall, "all_heads",
      {.tokens = 2, .heads = 11, .key_heads = 3, .norms = kAllHeads, .pairs = kHalves});
  add(kSmall, "past_the_cache",
      {.tokens = 6,
       .heads = 1,
       .size = 16,
       .pairs = kHalves,
       .dtype = kF32,
       .offset = 5,
       .cache = 9});
  add(kSmall, "before_the_cache",
      {.tokens = 3,
       .heads = 2,
       .size = 256,
       .norms = kNoNorm,
       .pairs = kNoRope,
       .dtype = kF16,
       .offset = -1});
}

}  // namespace quark::ops
