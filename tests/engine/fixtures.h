#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <string>

#include "diagnostics/synth.h"
#include "engine/loaded_model.h"
#include "models/synthetic_checkpoint.h"
#include "quark/engine/engine.h"
#include "support/errors.h"
#include "support/gpu.h"
#include "support/temp_dir.h"

namespace quark::test {

inline constexpr taehv::Widths kNarrowAutoencoder = {.encoder = 8, .decoder = {16, 16, 8, 8}};

inline std::filesystem::path golden_case(const std::string& name) {
  return std::filesystem::path(QUARK_SOURCE_DIR) / "tests" / "golden" / name;
}

/// A device and a target, as a test's parameter.
struct Place {
  std::string device;
  std::string target;
  std::string quant = "bf16";

  ModelOptions options() const { return {.device = device, .target = target, .quant = quant}; }
  std::string name() const {
    std::string text =
        device + (target.empty() ? "" : "_" + target) + (quant == "bf16" ? "" : "_" + quant);
    std::ranges::replace_if(text, [](char c) { return c == '=' || c == ','; }, '_');
    return text;
  }
};

inline void PrintTo(const Place& place, std::ostream* out) { *out << place.name(); }

/// A synthetic model with a golden case's config and a narrow autoencoder, in a folder of its own.
class ModelFolder : public TempDir {
 public:
  explicit ModelFolder(const std::string& golden = "tiny") {
    diagnostics::write_synthetic_model(golden_case(golden) / "config.yaml", 1, path(), {},
                                       kNarrowAutoencoder);
  }
};

inline Latent some_latent(const ModelInfo& info, const std::string& name) {
  const int count = info.latent_channels * info.latent_height * info.latent_width;
  return {info.latent_channels, info.latent_height, info.latent_width,
          synthetic_values(name, 0, count, 2)};
}

inline Frames some_frames(int count, int height, int width) {
  Frames frames = {count, height, width};
  for (const float value : synthetic_values("frames", 0, count * height * width * 3, 127)) {
    frames.rgb.push_back(static_cast<uint8_t>(128 + value));
  }
  return frames;
}

/// The largest difference between two values, or 256 if the sizes differ.
inline int worst_pixel(const Frames& a, const Frames& b) {
  if (a.rgb.size() != b.rgb.size()) return 256;
  int worst = 0;
  for (size_t i = 0; i < a.rgb.size(); ++i) worst = std::max(worst, std::abs(a.rgb[i] - b.rgb[i]));
  return worst;
}

}  // namespace quark::test
