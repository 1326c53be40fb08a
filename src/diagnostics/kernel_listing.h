#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "quark/engine/model.h"

namespace quark::diagnostics {

enum class KernelFormat : uint8_t { kIr, kPtx, kMsl };

struct KernelText {
  std::string file_name;  // Distinct, and ends in ".ir", ".ptx" or ".metal".
  std::string text;
  std::string label;  // As "gemm 512x2048x8192".
  int launches = 0;   // These two are of a whole step.
  double flops = 0;
};

/// Each distinct kernel that a preset ("360p" or "720p") runs on `options.target`, in order of
/// first use. It needs no GPU and no weights, and ignores `options.device`.
std::vector<KernelText> list_kernels(std::string_view preset, KernelFormat format,
                                     const ModelOptions& options);

}  // namespace quark::diagnostics
