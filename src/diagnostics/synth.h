#pragma once

#include <cstdint>
#include <filesystem>

#include "models/taehv/layout.h"
#include "quark/core/progress.h"

namespace quark::diagnostics {

/// Writes a loadable model folder with seeded weights for `config_file`, autoencoder included. The
/// folder must be new or empty, and appears whole or not at all.
void write_synthetic_model(const std::filesystem::path& config_file, uint64_t seed,
                           const std::filesystem::path& folder, const Progress& progress = {},
                           const taehv::Widths& widths = {});

}  // namespace quark::diagnostics
