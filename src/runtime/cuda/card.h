// What a GPU is, and which kernels suit it.
#pragma once

#include <optional>
#include <string>

#include "ir/target.h"

namespace quark::cuda {

struct Card {
  int device = 0;  // The driver's handle.
  std::string name;
  int sm = 0;  // Compute capability, as 10 * major + minor.
  int multiprocessors = 0;
  int max_shared_bytes = 0;
  size_t memory_bytes = 0;
};

int card_count();
Card query_card(int ordinal);

/// The newest target that the card runs, or `wanted`, sized to the card. Throws an `InputError` if
/// the card or the driver is too old for it.
ir::Target target_for(const Card& card, int driver_version,
                      const std::optional<ir::Target>& wanted);

}  // namespace quark::cuda
