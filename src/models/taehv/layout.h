// What a TAEHV 1.5 checkpoint holds.
#pragma once

#include <array>
#include <cstdint>

namespace quark::taehv {

/// The layers' channel counts. The defaults are the published autoencoder's.
struct Widths {
  int64_t encoder = 64;
  std::array<int64_t, 4> decoder = {256, 128, 64, 64};
};

}  // namespace quark::taehv
