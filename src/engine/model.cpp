#include "quark/engine/model.h"

#include "engine/loaded_model.h"

namespace quark {

static_assert(kFramesPerStep == taehv::kFramesPerLatent);

Model::Model(const std::filesystem::path& folder, const ModelOptions& options)
    : loaded_(engine::load_model(folder, options)) {}

const ModelInfo& Model::info() const { return loaded_->info; }

}  // namespace quark
