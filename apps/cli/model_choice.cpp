#include "model_choice.h"

#include <system_error>

#include "io/config.h"
#include "platform/files.h"
#include "quark/core/error.h"
#include "terminal/messages.h"

namespace quark::cli {

namespace fs = std::filesystem;

ModelChoice::ModelChoice(const std::optional<std::string>& folder_or_name)
    : path(folder_or_name ? model_folder(*folder_or_name) : demo_model_folder()), files(path) {
  std::error_code ignored;
  const fs::path picture = files.folder() / kSeedPicture;
  if (platform::is_present(picture)) seed_picture.emplace(picture);
  try {
    // Not the folders, which mingw's library takes for different if one ends in a slash.
    is_demo = fs::equivalent(files.config(), demo_model_folder() / engine::kConfigFile, ignored);
  } catch (const InputError&) {
    is_demo = false;  // Other models work without it.
  }
}

std::vector<fs::path> ModelChoice::weights() const {
  return files.weights(io::read_config(files.config()).ae_uri);
}

void ModelChoice::protect(const ClashCheck& check) const {
  std::vector<fs::path> all = weights();
  all.insert(all.end(), {files.config(), files.folder() / kSeedPicture});
  for (const fs::path& file : all) check.reads(file, "the model");
}

void ModelChoice::note_if_demo() const {
  if (!is_demo) return;
  print_note(
      "the demo model is a small stand-in that knows one place, and cannot continue your own "
      "picture. Overworld/Waypoint-1.5-1B can: give that name to --model");
}

}  // namespace quark::cli
