#pragma once

#include "quark/engine/model.h"

namespace quark::cli {

/// If a model of 720p's size or more is made more slowly than it plays, says what would help.
void advise_if_slow(const ModelInfo& model, double frames_per_second);

}  // namespace quark::cli
