#pragma once

#include <gtest/gtest.h>

#include <string>

#include "runtime/cuda/cuda_device.h"

namespace quark::test {

/// Empty if there is a usable GPU.
inline const std::string& why_no_gpu() {
  static const std::string why = [] {
    const DeviceList gpus = cuda::list_devices();
    if (!gpus.devices.empty()) return std::string();
    return gpus.problems.empty() ? "no GPU" : "no GPU: " + gpus.problems.front();
  }();
  return why;
}

/// Whether the first GPU, if there is one, runs kernels for that target, or for its own.
inline bool gpu_runs(const std::string& target) {
  static const DeviceList gpus = cuda::list_devices();
  return !gpus.devices.empty() &&
         (target.empty() || gpus.devices.front().target->sm >= ir::Target::parse(target).sm);
}

}  // namespace quark::test

#define SKIP_WITHOUT_GPU() \
  if (!::quark::test::why_no_gpu().empty()) GTEST_SKIP() << ::quark::test::why_no_gpu()
