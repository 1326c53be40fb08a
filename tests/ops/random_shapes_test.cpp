// Kernels against their host forms, on shapes that nobody chose. --gtest_random_seed picks others.
#include <gtest/gtest.h>

#include <random>

#include "core/format.h"
#include "ops/cases/compare.h"
#include "ops/cases/shapes.h"
#include "ops/gemm/gemm.h"
#include "quark/ops/linear.h"
#include "quark/ops/norm.h"
#include "quark/ops/sequence_attention.h"
#include "quark/ops/softmax.h"
#include "runtime/device.h"
#include "support/gpu.h"

namespace quark::ops {
namespace {

using enum DType;

class RandomCases {
 public:
  explicit RandomCases(const ir::Target& target, int rounds) {
    for (int round = 0; round < rounds; ++round) {
      add_products(pick(1, 150), 8 * pick(1, 24), 8 * pick(1, 24));
      add_rows(
          {pick(1, 12), pick(1, int64_t{8} << pick(0, 9)), pick(0, 1) ? kBf16 : kF32, pick(0, 9)});
      if (target.has(ir::Capability::kMmaSync))
        add_attention(pick(1, 70), pick(1, 200), pick(1, 3), int64_t{32} << pick(0, 2));
    }
  }

  std::vector<Case> take() && { return std::move(list_).take(); }

 private:
  int64_t pick(int64_t least, int64_t most) { return least + random_() % (most - least + 1); }

  template <class Build>
  void add(const std::string& name, double error, const Build& build) {
    list_.add(CaseSize::kSmall, name, {}, error, build);
  }

  void add_products(int64_t m, int64_t n, int64_t k) {
    add(fmt::format("gemm {} x {} x {}", m, n, k), kGemmError, [=](Operands& make) {
      return Linear{.a = make.random(kBf16, {m, k}),
                    .weight = make.weight(kBf16, {n, k}),
                    .bias = make.random(kF32, {1, n}),
                    .out = make.output("out", kBf16, {m, n})};
    });
    add(fmt::format("gated linear {} x {} x {}", m, k, n), 2 * kGemmError, [=](Operands& make) {
      return Linear{.a = make.random(kF16, {m, n}),
                    .weight = make.weight(kF16, {2 * k, n}),
                    .glu = true,
                    .out = make.output("out", kF16, {m, k})};
    });
  }

  void add_rows(const Rows& rows) {
    add(rows.label("softmax"), kElementwiseError, [=](Operands& make) {
      return Softmax{rows.input(make), rows.output(make, "out", rows.dtype)};
    });
    add(rows.label("norm"), kElementwiseError, [=](Operands& make) {
      return Norm{.x = rows.input(make),
                  .weight = rows.groups(make, 1, 1),
                  .out = rows.output(make, "out", rows.dtype)};
    });
  }

  void add_attention(int64_t tokens, int64_t keys, int64_t heads, int64_t size) {
    const bool causal = pick(0, 2) > 0;
    const int window = causal ? static_cast<int>(pick(0, 1) * pick(1, 90)) : 0;
    const std::string name = fmt::format("attention of {} to {}, {} x {}, causal {}, window {}",
                                         tokens, keys, heads, size, causal, window);
    add(name, /*error=*/2e-3, [=](Operands& make) {
      return SequenceAttention{.queries = make.random(kBf16, {1, tokens, heads, size}),
                               .keys = make.random(kBf16, {1, keys, 1, size}),
                               .values = make.random(kBf16, {1, keys, 1, size}, bell(0.5, 1)),
                               .causal = causal,
                               .window = window,
                               .out = make.output("out", kBf16, {1, tokens, heads, size})};
    });
  }

  std::mt19937 random_{static_cast<uint32_t>(GTEST_FLAG_GET(random_seed))};
  CaseList list_;
};

void check(const std::string& id, const std::string& target, int rounds) {
  const std::shared_ptr<Device> device = open_device(id, target);
  for (const Case& each : RandomCases(device->info().target.value(), rounds).take()) {
    SCOPED_TRACE(each.name);
    const Comparison comparison = Reference(each).compare(*device);
    EXPECT_TRUE(comparison.passed()) << comparison.report();
  }
}

TEST(RandomShapes, MatchHost_sim) {
  for (const char* target : {"sm_86", "sm_90a", "metal"}) check("sim", target, 8);
}

TEST(RandomShapes, MatchHost_cuda) {
  SKIP_WITHOUT_GPU();
  for (const char* target : {"", "sm_80"}) check("cuda", target, 20);
}

}  // namespace
}  // namespace quark::ops
