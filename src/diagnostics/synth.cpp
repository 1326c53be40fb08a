#include "diagnostics/synth.h"

#include <string>
#include <system_error>

#include "core/check.h"
#include "core/utf8.h"
#include "engine/model_files.h"
#include "models/synthetic_checkpoint.h"
#include "models/waypoint/layout.h"
#include "platform/files.h"
#include "platform/staging.h"

namespace quark::diagnostics {
namespace {

namespace fs = std::filesystem;

void write_checkpoint(const SyntheticCheckpoint& checkpoint, const fs::path& path,
                      std::string_view task, const Progress& progress) {
  std::error_code ignored;  // The writer then reports the cause.
  fs::create_directories(path.parent_path(), ignored);
  const std::vector<io::TensorSpec> tensors = checkpoint.specs();
  io::SafetensorsWriter writer(path, tensors);
  for (int64_t i = 0; i < std::ssize(tensors); ++i) {
    const Tensor tensor = checkpoint.read(tensors[i].name);
    writer.write({tensor.address(), tensor.span_bytes()});
    if (progress) progress(task, i + 1, std::ssize(tensors));
  }
  writer.finish();
}

}  // namespace

void write_synthetic_model(const fs::path& config_file, uint64_t seed, const fs::path& folder,
                           const Progress& progress, const taehv::Widths& widths) {
  const std::string yaml = platform::read_file(config_file, io::kMaxConfigBytes);
  const io::Config config = io::parse_config(yaml, to_utf8(config_file));

  // Random numbers must never replace a trained model.
  std::error_code error;
  require(!fs::exists(folder, error) || platform::is_empty_folder(folder),
          "{} exists already: name a new or empty folder", to_utf8(folder));

  platform::StagedPath staged(folder);
  write_checkpoint({taehv::published_shapes(config.channels, widths), seed},
                   staged.path() / engine::kAutoencoderFile, "Writing the autoencoder", progress);
  write_checkpoint({waypoint::published_shapes(config), seed},
                   staged.path() / engine::kTransformerFile, "Writing the transformer", progress);
  platform::write_file(staged.path() / engine::kConfigFile, yaml);
  staged.publish();
}

}  // namespace quark::diagnostics
