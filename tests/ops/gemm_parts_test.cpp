// Schedulers, loaders and MMAs combine, also in ways that no plan picks by itself.
#include <gtest/gtest.h>

#include "core/format.h"
#include "kernels/gemm/gemm.h"
#include "ops/cases/compare.h"
#include "ops/launch.h"
#include "quark/ops/linear.h"

namespace quark::ops {
namespace {

using namespace kernels;

void kernel(const Arguments& arguments, const GemmPlan& plan) {
  const lang::Argument a = arguments["a"];
  gemm(plan, dense(a), {arguments["weight"]},
       add(grouped(arguments["bias"], a.size(0))) | store(arguments["out"]));
}

struct Parts {
  const char* target;
  MmaKind mma;
  LoaderKind loader;
  bool has_boxes = true;
};

TEST(GemmParts, Combine) {
  // More tiles than a Mac has cores, or Hopper multiprocessors.
  CaseList list;
  list.add(CaseSize::kSmall, "parts", {}, kGemmError, [](Operands& make) {
    return Linear{.a = make.random(DType::kBf16, {250, 248}),
                  .weight = make.weight(DType::kBf16, {1080, 248}),
                  .bias = make.random(DType::kF32, {1, 1080}),
                  .out = make.output("out", DType::kF32, {250, 1080})};
  });
  const Reference reference(std::move(list).take().front());

  for (const Parts& parts : {Parts{"sm_90a", MmaKind::kWgmma, kTma},
                             {"sm_90a", MmaKind::kWgmma, kTma, /*has_boxes=*/false},
                             {"sm_90a", MmaKind::kMmaSync, kTma},
                             {"sm_90a", MmaKind::kMmaSync, kTma, /*has_boxes=*/false},
                             {"sm_90a", MmaKind::kMmaSync, kCpAsync},
                             {"sm_90a", MmaKind::kMmaSync, kRegisters},
                             {"metal", MmaKind::kSimdgroup, kRegisters}}) {
    const std::shared_ptr<Device> device = open_device("sim", parts.target);
    for (const std::string scheduler : {"one tile", "persistent", "split-K", "multicast"}) {
      if (scheduler == "split-K" && parts.mma == MmaKind::kSimdgroup) continue;
      if (scheduler == "multicast" && parts.loader != kTma) continue;
      SCOPED_TRACE(fmt::format("{}, MMA {}, loader {}, boxes {}", scheduler,
                               static_cast<int>(parts.mma), static_cast<int>(parts.loader),
                               parts.has_boxes));
      const GemmPlan plan{.problem = {.epilogue_columns = 16, .has_boxes = parts.has_boxes},
                          .mma = parts.mma,
                          .loader = parts.loader,
                          .tile_columns = 32,
                          .split_k = scheduler == "split-K" ? 2 : 1,
                          .multicast = scheduler == "multicast" ? 2 : 1,
                          .stages = parts.loader == kRegisters ? 1 : 4,
                          .is_persistent = scheduler == "persistent"};
      const Comparison comparison =
          reference.compare(*device, launcher_for<Linear>([&](Queue& queue, const Linear& op) {
            QueueAdapter dynamic(queue, {.has_dynamic_shapes = true});
            launch(dynamic,
                   {"parts",
                    {{"a", op.a, "[M]"},
                     {"weight", op.weight},
                     {"bias", op.bias},
                     {"out", op.out, "[M]"}}},
                   kernel, plan);
          }));
      EXPECT_TRUE(comparison.passed()) << comparison.report();
    }
  }
}

}  // namespace
}  // namespace quark::ops
