#pragma once

#include <cstdint>
#include <random>

namespace quark {

/// For an episode whose seed nobody has chosen.
inline uint64_t draw_seed() {
  std::random_device entropy;
  return std::uniform_int_distribution<uint64_t>()(entropy);
}

}  // namespace quark
