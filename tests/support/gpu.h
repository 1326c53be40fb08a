#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <string>

#include "runtime/cuda/cuda_device.h"
#include "runtime/metal/metal_device.h"

namespace quark::test {

#ifdef QUARK_METAL_EMULATOR
inline constexpr const char* kMetalEmulator = QUARK_METAL_EMULATOR;

/// While it lives, quark takes this machine for a Mac. The device 'metal' works from then on.
struct AsOnAMac {
  AsOnAMac() { setenv("QUARK_METAL_LIBRARY", kMetalEmulator, 1); }
  ~AsOnAMac() { unsetenv("QUARK_METAL_LIBRARY"); }
};
#else
inline constexpr const char* kMetalEmulator = "";
struct AsOnAMac {};
#endif

/// Empty if the device can be used. 'metal' is a Mac's GPU, or else the emulator.
inline std::string why_unusable(const std::string& device) {
  const auto reason = [](const DeviceList& gpus) {
    if (!gpus.devices.empty()) return std::string();
    return gpus.problems.empty() ? "no GPU" : "no GPU: " + gpus.problems.front();
  };
  if (device == "metal") {
    [[maybe_unused]] const AsOnAMac mac;
    return reason(metal::list_devices());
  }
  static const std::string for_cuda = reason(cuda::list_devices());
  return device == "cuda" ? for_cuda : "";
}

/// Whether the first GPU, if there is one, runs kernels for that target, or for its own.
inline bool gpu_runs(const std::string& target) {
  static const DeviceList gpus = cuda::list_devices();
  return !gpus.devices.empty() &&
         (target.empty() || ir::Target::parse(target).architecture->runs_on(
                                gpus.devices.front().target->architecture->sm));
}

}  // namespace quark::test

#define SKIP_WITHOUT(device) \
  if (const std::string why = ::quark::test::why_unusable(device); !why.empty()) GTEST_SKIP() << why
#define SKIP_WITHOUT_GPU() SKIP_WITHOUT("cuda")
