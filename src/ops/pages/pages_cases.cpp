#include "ops/cases/shapes.h"
#include "ops/pages/pages.h"

namespace quark::ops {
namespace {

struct ConvertPagesSpec {
  static constexpr std::string_view kOp = "convert_pages";
  static double arithmetic_error() { return 0; }
  static bool runs_on(const ir::Target& target) { return target.has(ir::Capability::kFp8); }

  int64_t heads = 0;
  int64_t tokens = 0;
  int64_t head_size = 64;
  DType from = kBf16;
  DType to = kE4m3;
  bool transposed = false;

  Work work() const { return {.bytes = static_cast<double>(3 * 3 * heads * tokens * head_size)}; }

  /// Of five pages, one world sees two and another one.
  ConvertPages build(Operands& make) const {
    const Shape shape = {5, heads, tokens, head_size};
    const std::vector<int32_t> table = {2, 4, 1, 1, 3, -1};
    return {.from = make.history(from, shape, bell(0, 1)),
            .segments = make.integers({2, 3}, table),
            .to = transposed
                      ? make.output("to", to, {5, heads, head_size, tokens}).permute({0, 1, 3, 2})
                      : make.output("to", to, shape)};
  }
};

}  // namespace

void add_pages_cases(CaseList& list) {
  const auto add = list.adder<ConvertPagesSpec>(kSmall);
  add("narrow", {.heads = 2, .tokens = 64});
  add("transpose", {.heads = 3, .tokens = 48, .transposed = true});
  add("widen_ragged", {.heads = 3, .tokens = 15, .head_size = 32, .from = kE4m3, .to = kBf16});
}

}  // namespace quark::ops
