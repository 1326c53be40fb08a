#include "diagnostics/kernel_profile.h"

#include <algorithm>
#include <map>

#include "kernels/gemm/problem.h"
#include "ops/cases/trials.h"
#include "ops/gemm/gemm.h"
#include "quark/ops/copy.h"
#include "tuning/timing.h"

namespace quark::diagnostics {
namespace {

template <class Op>
double seconds_for(Stream& stream, const Op& op) {
  Recording recording(stream.device().shared_from_this());
  ops::run(recording, op);
  return tuning::seconds_per_command(stream, recording.commands());
}

/// Four full waves of the largest tile. It runs for long enough to meet the card's power limit.
double gemm_flops(Stream& stream, DType dtype) {
  constexpr int64_t kColumns = 4096;
  constexpr int64_t kDepth = 8192;
  const int64_t rows =
      int64_t{128} * std::max(1, stream.device().info().target.value().multiprocessors / 4);
  ops::Operands make(stream, 1);
  const ops::Gemm op{
      {.a = make.random(dtype, {rows, kDepth}),
       .weight = make.weight(dtype, {kColumns, kDepth}),
       .constant_weight = true,
       .out = make.output("out", DType::kBf16, {rows, kColumns})},
      {.a_block_scales = dtype == DType::kI8 ? make.block_scales(rows, kDepth) : Tensor(),
       .f16_accum = dtype == DType::kF16}};
  return 2.0 * static_cast<double>(rows) * kColumns * kDepth / seconds_for(stream, op);
}

double copied_bytes(Stream& stream) {
  const Shape shape = {256, int64_t{1} << 20};
  const auto buffer = [&] {
    const Tensor tensor = Tensor::empty(stream.device(), DType::kU8, shape);
    stream.fill(tensor, std::byte{1});
    return tensor;
  };
  return 2.0 * static_cast<double>(element_count(shape)) /
         seconds_for(stream, ops::CopyRows{.from = buffer(), .to = buffer()});
}

}  // namespace

double CardLimits::least_seconds(const Work& work) const {
  return std::max(work.flops / flops.at(work.operands), work.bytes / bytes);
}

CardLimits measure_limits(Device& device) {
  const std::unique_ptr<Stream> stream = device.create_stream();
  CardLimits limits;
  for (const DType dtype : {DType::kBf16, DType::kF16, DType::kE4m3, DType::kI8}) {
    if (kernels::can_multiply(dtype, device.info().target.value()))
      limits.flops[dtype] = gemm_flops(*stream, dtype);
  }
  limits.bytes = copied_bytes(*stream);
  return limits;
}

std::vector<KernelTime> profile_step(const engine::Stepper& stepper, int worlds) {
  Recording step(stepper.stream().device().shared_from_this());
  stepper.record(step, engine::kStep, worlds);
  std::map<std::string, std::vector<Command>> by_label;
  for (const Command& command : step.commands()) {
    by_label[std::get<Launch>(command).summary.label].push_back(command);
  }

  std::vector<KernelTime> times;
  for (const auto& [label, commands] : by_label) {
    KernelTime time{.label = label,
                    .launches = static_cast<int>(commands.size()),
                    .seconds = tuning::seconds_per_command(stepper.stream(), commands)};
    for (const Command& command : commands) {
      const Work& work = std::get<Launch>(command).summary.work;
      time.work = {time.work.flops + work.flops / time.launches,
                   time.work.bytes + work.bytes / time.launches, work.operands};
    }
    times.push_back(time);
  }
  std::ranges::sort(times, std::greater(),
                    [](const KernelTime& time) { return time.launches * time.seconds; });
  return times;
}

}  // namespace quark::diagnostics
