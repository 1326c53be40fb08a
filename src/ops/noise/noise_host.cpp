#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "core/parallel.h"
#include "ops/host/rows.h"
#include "ops/noise/noise.h"

namespace quark::ops::detail {
namespace {

constexpr int64_t kPiece = 4096;

using Words = std::array<uint32_t, 4>;

/// Philox4x32-10, from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3" (2011).
Words philox(Words counter, uint32_t key_low, uint32_t key_high) {
  for (int round = 0; round < 10; ++round, key_low += 0x9E3779B9, key_high += 0xBB67AE85) {
    const uint64_t first = uint64_t{0xD2511F53} * counter[0];
    const uint64_t second = uint64_t{0xCD9E8D57} * counter[2];
    counter = {
        static_cast<uint32_t>(second >> 32) ^ counter[1] ^ key_low, static_cast<uint32_t>(second),
        static_cast<uint32_t>(first >> 32) ^ counter[3] ^ key_high, static_cast<uint32_t>(first)};
  }
  return counter;
}

std::array<float, 4> box_muller(const Words& words) {
  std::array<float, 4> normals{};
  for (size_t i = 0; i < words.size(); i += 2) {
    const double radius = std::sqrt(-2 * std::log(((words[i] >> 8) + 1) * 0x1p-24));
    const double angle = std::numbers::pi * ((words[i + 1] >> 8) * 0x1p-23 - 1);
    normals[i] = static_cast<float>(radius * std::cos(angle));
    normals[i + 1] = static_cast<float>(radius * std::sin(angle));
  }
  return normals;
}

}  // namespace

void compute_on_host(const Noise& op) {
  const int64_t n = op.out.extent(1);
  const int64_t pieces = ceil_div(n, kPiece);
  parallel_for(op.out.extent(0) * pieces, [&](int64_t index) {
    const int64_t world = index / pieces;
    const int64_t first = index % pieces * kPiece;
    const uint32_t* stream = op.streams.data<uint32_t>() + world * op.streams.stride(0);
    for (int64_t i = first; i < std::min(n, first + kPiece); i += 4) {
      const Words counter = {static_cast<uint32_t>(i / 4), 0, stream[2], stream[3]};
      const std::array<float, 4> normals = box_muller(philox(counter, stream[0], stream[1]));
      std::copy_n(normals.begin(), std::min<int64_t>(4, n - i), host::floats_at(op.out, world, i));
    }
  });
}

}  // namespace quark::ops::detail
