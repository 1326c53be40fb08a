// How a GEMM's operands reach shared memory.
#pragma once

#include <memory>

#include "kernels/gemm/scheduler.h"

namespace quark::kernels {

/// An MMA loop takes each K iteration as `wait`, reads of `stage`, `advance` and `release`. It may
/// put `release` off until it has started the next iteration's MMAs, if the loader is `kTma`.
class Loader {
 public:
  using Stage = std::array<SharedTile, kStageParts>;

  /// `boxes` is null unless TMA loads A.
  static std::unique_ptr<Loader> make(const GemmPlan& plan, const Scheduler& scheduler,
                                      const OperandA& a, const Boxes* boxes, const OperandB& b);
  virtual ~Loader() = default;

  /// Runs `consume` in each warp that multiplies, `finish` in each of the plan's epilogue groups,
  /// and its own work in any others.
  virtual void run(const Roles::WarpBody& consume, const Roles::WarpBody& finish) = 0;
  /// It waits for the kernel before.
  virtual void begin(const Job& job) = 0;
  /// Whether `wait` would return for that iteration. Most loaders go on past the last, with zeros.
  virtual Bool has(I32 /*iteration*/) const { return true; }
  virtual void wait(I32 iteration) = 0;
  virtual Stage stage() const = 0;
  /// Lets a loader without warps of its own start a share of its copies, during that iteration.
  virtual void refill(I32 /*iteration*/, int /*share*/, int /*shares*/) {}
  virtual void advance() = 0;
  /// The stage before the current one has been read.
  virtual void release(Bool guard = true) = 0;
  /// After a job's last iteration. Sliced-K may then use `room`.
  virtual void end() {}
  virtual const Pointer& room() const = 0;
  virtual void add_slots(Slots& slots) = 0;
};

}  // namespace quark::kernels
