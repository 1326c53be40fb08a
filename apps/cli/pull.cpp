// Models by name.
#include "commands.h"
#include "core/check.h"
#include "core/utf8.h"
#include "engine/model_files.h"
#include "hub/snapshot.h"
#include "io/config.h"
#include "io/shard_index.h"
#include "model_choice.h"
#include "platform/files.h"
#include "terminal/messages.h"

namespace quark::cli {
namespace {

namespace fs = std::filesystem;

constexpr const char* kAutoencoderOwner = "Overworld/Waypoint-1.5-1B";

/// Fetches the one that `engine::find_autoencoder` will look for.
void fetch_autoencoder(hub::Snapshot& model, const std::string& ae_uri) {
  if (ae_uri.ends_with(".safetensors")) {
    if (hub::is_plain_path(ae_uri)) model.try_to_fetch(ae_uri);
  } else if (!model.try_to_fetch(engine::kAutoencoderFile)) {
    hub::Snapshot({kAutoencoderOwner}, engine::kAutoencoderFile, model.purpose()).keep();
    if (!model.is_known_absent(engine::kAutoencoderFile)) {
      print_note(fmt::format("the model's {} is not in the cache: using that of {}",
                             engine::kAutoencoderFile, kAutoencoderOwner));
    }
  }
}

void fetch_transformer(hub::Snapshot& model) {
  if (model.try_to_fetch(engine::kTransformerFile)) return;
  if (!model.try_to_fetch(engine::kShardIndexFile)) model.fail_missing(engine::kTransformerFile);
  const io::ShardIndex index = io::read_shard_index(model.folder() / engine::kShardIndexFile);
  for (const std::string& shard : index.shards) model.fetch(shard);
}

fs::path fetch_model(const hub::Name& name, hub::Purpose purpose) {
  hub::Snapshot model(name, engine::kConfigFile, purpose);
  // A model that quark refuses should be refused before its gigabytes come.
  const io::Config config = io::read_config(model.folder() / engine::kConfigFile);
  fetch_transformer(model);
  fetch_autoencoder(model, config.ae_uri);
  try {
    model.try_to_fetch(kSeedPicture);
  } catch (const hub::NetworkError& error) {
    print_note(fmt::format("going on without {}: {}", kSeedPicture, error.what()));
  }
  model.keep();
  return model.folder();
}

}  // namespace

fs::path model_folder(const std::string& folder_or_name) {
  const std::optional<hub::Name> name = hub::Name::parse(folder_or_name);
  const fs::path folder = path_from_utf8(folder_or_name);
  return !name || platform::is_present(folder) ? folder : fetch_model(*name, hub::Purpose::kRun);
}

void pull(const PullOptions& options) {
  const std::optional<hub::Name> name = hub::Name::parse(options.name);
  if (!name) fail("'{}' is not a model's name: give org/name, or org/name@revision", options.name);
  if (options.files.empty()) {
    print_result(to_utf8(fetch_model(*name, hub::Purpose::kPull)));
    return;
  }
  for (const std::string& file : options.files) {
    require(hub::is_plain_path(file), "'{}' is not a file's path within a repository", file);
  }
  hub::Snapshot snapshot(*name, options.files.front(), hub::Purpose::kPull);
  for (const std::string& file : std::span(options.files).subspan(1)) snapshot.fetch(file);
  snapshot.keep();
  print_result(to_utf8(snapshot.folder()));
}

}  // namespace quark::cli
