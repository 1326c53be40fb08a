// An op lists its cases once. Tests, benchmarks and tuning all go through that list.
#pragma once

#include <any>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ir/target.h"
#include "kernels/gemm/problem.h"
#include "ops/cases/operands.h"
#include "runtime/device.h"

namespace quark::ops {

/// Submits an op that a case has built.
using Launcher = std::function<void(Queue& queue, const std::any& op)>;

/// Makes a launcher of `submit(Queue&, const Op&)`, such as one kernel configuration under trial.
template <class Op, class Submit>
Launcher launcher_for(Submit submit) {
  return
      [submit](Queue& queue, const std::any& op) { submit(queue, std::any_cast<const Op&>(op)); };
}

enum class CaseSize : uint8_t {
  kSmall,       // Quick enough for the simulator.
  kProduction,  // As a published model runs it.
};

struct Case {
  std::string name;  // The op's and its own: "gemm/fc1_720p".
  CaseSize size = CaseSize::kSmall;
  Work work;
  /// The relative error that a kernel's arithmetic may add before its results are rounded.
  double arithmetic_error = 0;
  /// Returns the op, such as a `Gemm`.
  std::function<std::any(Operands&)> build;
  Launcher launch;  // The op's `run`.
  std::function<bool(const ir::Target&)> runs_on = [](const ir::Target&) { return true; };
};

/// Tensor cores cut off their f32 sums where the host rounds them.
inline constexpr double kGemmError = 3e-5;
/// With fp8 they keep only 14 bits of a sum, and lose a little more with each step of its depth.
inline double fp8_gemm_error(int64_t k) { return 3e-4 + 1e-6 * static_cast<double>(k); }
/// A run in f16 is rounded after each of its four instructions.
inline constexpr double kF16AccumError = 6e-4;
inline double gemm_error(DType dtype, int64_t k, bool f16_accum) {
  return f16_accum ? kF16AccumError : dtype == DType::kE4m3 ? fp8_gemm_error(k) : kGemmError;
}
/// For f32 arithmetic with the hardware's approximate exponential, reciprocal and the like.
inline constexpr double kElementwiseError = 2e-6;

class CaseList {
 public:
  /// A `Spec` has `kOp`, `work()` and `build(Operands&)`. It may have `arithmetic_error()`, if that
  /// is not `kElementwiseError`, and `runs_on(const ir::Target&)`.
  template <class Spec>
  void add(CaseSize size, std::string_view name, const Spec& spec) {
    double error = kElementwiseError;
    if constexpr (requires { &Spec::arithmetic_error; }) error = spec.arithmetic_error();
    add(size, std::string(Spec::kOp).append("/").append(name), spec.work(), error,
        [spec](Operands& operands) { return spec.build(operands); });
    if constexpr (requires { &Spec::runs_on; }) {
      cases_.back().runs_on = [spec](const ir::Target& target) { return spec.runs_on(target); };
    }
  }

  /// That as a function of a name and a `Spec`, which can then be written in braces.
  template <class Spec>
  auto adder(CaseSize size) {
    return [this, size](std::string_view name, const Spec& spec) { add(size, name, spec); };
  }

  /// For an op too plain to need one. `name` is the case's whole name.
  template <class Build>
  void add(CaseSize size, std::string name, const Work& work, double error, const Build& build) {
    using Op = decltype(build(std::declval<Operands&>()));
    const auto submit = [is_dynamic = !has_static_shapes](Queue& queue, const Op& op) {
      QueueAdapter adapted(queue, {.has_dynamic_shapes = is_dynamic});
      run(adapted, op);
    };
    cases_.push_back({std::move(name), size, work, error, build, launcher_for<Op>(submit)});
  }

  /// Whether the family's next cases run as in the engine.
  bool has_static_shapes = false;

  std::vector<Case> take() && { return std::move(cases_); }

 private:
  std::vector<Case> cases_;
};

/// Every op's cases.
const std::vector<Case>& all_cases();
/// Throws an `InputError` if there is none of that name.
const Case& find_case(std::string_view name);

}  // namespace quark::ops
