#include "runtime/cuda/card.h"

#include <algorithm>

#include "core/check.h"
#include "runtime/cuda/driver.h"

namespace quark::cuda {
namespace {

ir::Target most_capable_target(int sm) {
  ir::Target target;
  for (const ir::Architecture& each : ir::architectures()) {
    if (each.runs_on(sm)) target.architecture = &each;
  }
  return target;
}

constexpr int kFirstDriverWithFp8Mma = 12040;

std::string version_text(int version) {
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

}  // namespace

int card_count() {
  int count = 0;
  driver().device_count(&count);
  return count;
}

Card query_card(int ordinal) {
  Card card;
  driver().device(&card.device, ordinal);
  const auto attribute = [&](int which) {
    int value = 0;
    driver().device_attribute(&value, which, card.device);
    return value;
  };
  std::array<char, 256> name{};
  driver().device_name(name.data(), name.size() - 1, card.device);
  card.name = name.data();
  card.sm = 10 * attribute(kMajor) + attribute(kMinor);
  card.multiprocessors = attribute(kMultiprocessors);
  card.max_shared_bytes = attribute(kMaxSharedBytes);
  driver().device_memory(&card.memory_bytes, card.device);
  return card;
}

ir::Target target_for(const Card& card, int driver_version,
                      const std::optional<ir::Target>& wanted) {
  require(card.sm >= 80, "the {} is sm_{}, and quark needs sm_80 (RTX 30, A100) or newer",
          card.name, card.sm);
  ir::Target target = wanted.value_or(most_capable_target(card.sm));
  const ir::Architecture& architecture = *target.architecture;
  require(architecture.runs_on(card.sm), "the {} is sm_{}, and cannot run kernels for {}",
          card.name, card.sm, target.name());
  require(driver_version >= architecture.oldest_driver,
          "the NVIDIA driver supports CUDA {}, and {} needs {}: update the driver",
          version_text(driver_version), target.name(), version_text(architecture.oldest_driver));
  target.driver_has_fp8_mma = !architecture.capabilities.contains(ir::Capability::kFp8) ||
                              driver_version >= kFirstDriverWithFp8Mma;
  target.multiprocessors = card.multiprocessors;
  target.max_shared_bytes =
      wanted ? std::min(wanted->max_shared_bytes, card.max_shared_bytes) : card.max_shared_bytes;
  return target;
}

}  // namespace quark::cuda
