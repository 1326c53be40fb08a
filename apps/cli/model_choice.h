#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "clashes.h"
#include "engine/model_files.h"
#include "media/opening.h"

namespace quark::cli {

/// The picture that a model starts from by default, if its folder has one.
inline constexpr const char* kSeedPicture = "seed.png";

/// A path that exists is itself. A name on the Hub is fetched first.
std::filesystem::path model_folder(const std::string& folder_or_name);

/// What `--model` names.
struct ModelChoice {
  /// Nothing means the demo. A name on the Hub is fetched, which may take long.
  explicit ModelChoice(const std::optional<std::string>& folder_or_name);

  std::filesystem::path path;  // For `Model`.
  engine::ModelFiles files;
  std::optional<Opening> seed_picture;
  bool is_demo = false;

  std::vector<std::filesystem::path> weights() const;
  /// Throws if an output would replace one of the model's files.
  void protect(const ClashCheck& check) const;
  /// For when the user gives a picture.
  void note_if_demo() const;
};

}  // namespace quark::cli
