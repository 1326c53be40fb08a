#include "ir/target.h"

#include <array>

#include "core/check.h"

namespace quark::ir {
namespace {

using enum Capability;

constexpr Capabilities kAmpere = {kCuda, kMmaSync};
constexpr Capabilities kAda = {kCuda, kMmaSync, kFp8};
constexpr Capabilities kFromHopperOn = {kCuda, kMmaSync, kFp8, kClusters};
constexpr Capabilities kHopper = {kCuda, kMmaSync, kFp8, kClusters, kWgmma};
constexpr Capabilities kRtx50 = {kCuda, kMmaSync, kFp8, kClusters, kBlockScaledMma};

// PTX 7.4 has cache hints, and 8.1 has st.async.
// clang-format off
constexpr auto kArchitectures = std::to_array<Architecture>({
    //          sm   capabilities        PTX  driver  GeForce  SMs  shared     sized as
    {"sm_80",   80,  kAmpere,            74,  11040,  false,   108, 166912},  // A100
    {"sm_86",   86,  kAmpere,            74,  11040,  true,    82,  101376},  // RTX 3090
    {"sm_89",   89,  kAda,               78,  11080,  true,    128, 101376},  // RTX 4090
    {"sm_90",   90,  kFromHopperOn,      81,  12010,  false,   148, 232448},  // B200
    {"sm_90a",  90,  kHopper,            81,  12010,  false,   132, 232448},  // H100
    {"sm_120",  120, kFromHopperOn,      87,  12080,  true,    170, 101376},  // RTX 5090
    {"sm_120a", 120, kRtx50,             87,  12080,  true,    170, 101376},  // RTX 5090
    {"metal",   0,   {kSimdgroupMatrix}, 0,   0,      false,   16,  32768},   // M1 Pro
});
// clang-format on

}  // namespace

std::span<const Architecture> architectures() { return kArchitectures; }

std::string target_names() {
  std::string names;
  for (const Architecture& each : kArchitectures)
    names.append(names.empty() ? "" : ", ") += each.name;
  return names;
}

Target Target::parse(std::string_view name) {
  for (const Architecture& each : kArchitectures) {
    if (each.name == name) return {&each, each.multiprocessors, each.max_shared_bytes};
  }
  fail("unknown target '{}': choose one of {}", name, target_names());
}

bool Target::has(Capability capability) const {
  if (capability == kFp8 && !driver_has_fp8_mma && !has(kWgmma)) return false;
  return architecture->capabilities.contains(capability);
}

int Target::waves(int blocks, int cluster) const {
  // A cluster cannot span the chip's partitions, whose sizes are even but otherwise irregular.
  const int usable = cluster > 2 ? multiprocessors * 10 / 11 : multiprocessors;
  return (blocks + usable - 1) / usable;
}

}  // namespace quark::ir
