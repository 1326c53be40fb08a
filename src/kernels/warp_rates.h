// How fast a multiprocessor runs the parts of an `mma.sync` kernel, for ranking configurations.
// sm_80's figures are fitted to an H200 that runs its kernels. GeForce's are from data sheets.
#pragma once

#include <algorithm>
#include <cmath>
#include <initializer_list>

#include "ir/target.h"
#include "quark/core/dtype.h"

namespace quark::kernels {

/// In cycles, until the last of a stage's copies has come from a busy memory.
inline constexpr double kMemoryLatency = 1700;
/// That a main loop may plan to hold. ptxas needs some more, and has 255.
inline constexpr int kMostRegisters = 232;

class WarpRates {
 public:
  explicit WarpRates(const ir::Target& target)
      : is_geforce_(target.architecture->is_geforce),
        is_block_scaled_(target.has(ir::Capability::kBlockScaledMma)),
        shared_bytes_(target.max_shared_bytes) {}

  /// For each instruction, when its four tensor cores are busy.
  double mma_cycles(DType operands, bool f16_accum = false) const {
    const bool has_full_rate =
        f16_accum || operands == DType::kI8 || (operands == DType::kE4m3 && is_block_scaled_);
    return is_geforce_ ? (has_full_rate ? 4 : 8) : 1.6;
  }
  /// When all multiprocessors read the L2 cache at once.
  double fetch_cycles(double bytes) const { return bytes / (is_geforce_ ? 18 : 50); }
  static double shared_cycles(double bytes) { return bytes / 128; }

  /// How many such blocks it holds.
  int resident(int shared_bytes, int warps, int registers) const {
    constexpr int kRegistersPerLane = 2048;
    return std::max(1,
                    std::min(shared_bytes_ / shared_bytes, kRegistersPerLane / warps / registers));
  }

 private:
  bool is_geforce_;
  bool is_block_scaled_;
  int shared_bytes_;
};

/// Of parts that overlap imperfectly: nearly the longest, but more where two come close.
inline double overlapped(std::initializer_list<double> times, double exponent) {
  double powers = 0;
  for (const double time : times) powers += std::pow(time, exponent);
  return std::pow(powers, 1 / exponent);
}

}  // namespace quark::kernels
