// The sizes of Waypoint-1.5, for production cases.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "quark/core/dtype.h"

namespace quark::ops::waypoint {

inline constexpr int64_t kWidth = 2048;
inline constexpr int64_t kMlpWidth = 8192;
inline constexpr int64_t kHeads = 32;
inline constexpr int64_t kKeyHeads = 16;
inline constexpr int64_t kLatentChannels = 32;

struct Preset {
  std::string_view name;
  int64_t latent_height;
  int64_t latent_width;
  int64_t frame_height;
  int64_t frame_width;

  int64_t tokens() const { return latent_height * latent_width / 4; }
  /// As "fc1_720p".
  std::string label(std::string_view layer) const {
    return std::string(layer).append("_").append(name);
  }
};

/// How a layer's ops run: in which type, and whether the commit of the frame before rides along.
/// f16 is summed in f16.
struct Mode {
  std::string_view suffix;
  DType type;
  int64_t groups;

  std::string label(std::string_view layer) const { return std::string(layer).append(suffix); }
};

inline constexpr std::array<Mode, 8> kModes = {{{"", DType::kBf16, 1},
                                                {"_fused", DType::kBf16, 2},
                                                {"_fp8", DType::kE4m3, 1},
                                                {"_fused_fp8", DType::kE4m3, 2},
                                                {"_int8", DType::kI8, 1},
                                                {"_fused_int8", DType::kI8, 2},
                                                {"_f16", DType::kF16, 1},
                                                {"_fused_f16", DType::kF16, 2}}};

inline constexpr Preset k720p = {"720p", 32, 64, 720, 1280};
inline constexpr Preset k360p = {"360p", 16, 32, 360, 640};
inline constexpr std::array<Preset, 2> kPresets = {k720p, k360p};

}  // namespace quark::ops::waypoint
