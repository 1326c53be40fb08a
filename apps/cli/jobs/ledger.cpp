#include "jobs/ledger.h"

#include <algorithm>
#include <system_error>
#include <utility>

#include "core/check.h"
#include "io/config.h"
#include "jobs/record.h"
#include "terminal/messages.h"

namespace quark::cli {
namespace {

namespace fs = std::filesystem;

/// All but latents that are gathered.
std::vector<fs::path> own_outputs(const Job& job) {
  std::vector<fs::path> outputs = job.outputs();
  if (job.gathers_latents) std::erase(outputs, *job.latents);
  return outputs;
}

/// A folder's first frame is the last to appear.
bool is_written(const fs::path& path) {
  std::error_code ignored;
  const std::optional<platform::FileStamp> stamp =
      platform::stamp_of(fs::is_directory(path, ignored) ? path / frame_file_name(0) : path);
  return stamp && stamp->size > 0;
}

/// Two runs of one recipe may round differently, so gathered latents are tied to the very outputs
/// that came with them.
std::string recipe_of_latents(std::string recipe, const std::vector<Record>& others) {
  for (const Record& record : others) recipe += record.contents;
  return digest_of_text(recipe);
}

}  // namespace

Ledger::Ledger(const ModelChoice& model, std::string options, LatentsCollection* collection)
    : model_files_(model.weights()),
      config_(model.files.config()),
      model_(digest_of_model()),
      seed_picture_(model.seed_picture ? digests_.of(model.files.folder() / kSeedPicture) : ""),
      options_(std::move(options)),
      collection_(collection) {}

std::string Ledger::digest_of_model() {
  std::string text = io::read_config_as_json(config_);
  for (size_t done = 0; done < model_files_.size(); ++done) {
    show_progress("Reading the model", static_cast<int64_t>(done), std::ssize(model_files_));
    text += digests_.of(model_files_[done]);
  }
  return digest_of_text(text);
}

void Ledger::require_same_model() {
  require(digest_of_model() == model_, "the model changed while it was being loaded");
}

std::string Ledger::recipe_of(const Job& job) {
  const auto contents = [&](const Job::Path& path) { return path ? digests_.of(*path) : ""; };
  // 0 stands for the script's length.
  const int steps = job.steps.value_or(job.controls ? 0 : kDefaultSteps);
  const bool keeps_seed = job.load_state && !job.seed;
  return digest_of_text(fmt::format(
      "model={} options={} state={} image={} controls={} steps={} seed={}", model_, options_,
      contents(job.load_state), job.image || job.load_state ? contents(job.image) : seed_picture_,
      contents(job.controls), steps, keeps_seed ? "" : std::to_string(job.seed.value_or(0))));
}

Standing Ledger::standing_of(const Job& job) {
  std::optional<LatentsCollection::Entry> gathered;
  if (job.gathers_latents && !(gathered = collection_->find(job.name))) return Standing::kToDo;
  // Before the records are read, since another run writes those first.
  const std::vector<fs::path> outputs = own_outputs(job);
  if (!std::ranges::all_of(outputs, is_written)) return Standing::kToDo;

  std::vector<Record> records;
  for (const fs::path& output : outputs) {
    std::optional<Record> record = Record::read(output);
    if (!record) continue;
    if (!record->describes(output)) return Standing::kToDo;
    records.push_back(std::move(*record));
  }
  const std::string recipe = records.empty() ? "" : recipe_of(job);
  if (std::ranges::any_of(records, [&](const Record& each) { return each.recipe != recipe; }))
    return Standing::kToDo;

  const bool is_complete = records.size() == outputs.size();
  if (std::ranges::all_of(records, &Record::is_trusted) && !(gathered && gathered->has_recipe()))
    return is_complete ? Standing::kTrusted : Standing::kUnrecorded;
  const bool agree = is_complete && std::ranges::none_of(records, &Record::is_trusted) &&
                     (!gathered || gathered->is_from(recipe_of_latents(recipe, records)));
  return agree ? Standing::kFinished : Standing::kToDo;
}

void Ledger::trust(const Job& job) {
  try {
    const std::string recipe = recipe_of(job);
    for (const fs::path& output : own_outputs(job)) {
      Record record = Record::describing(output);
      record.recipe = recipe;
      record.is_trusted = true;
      record.write(output);
    }
  } catch (const InputError&) {
    return;  // Its inputs are gone, or its folder is read-only. The outputs are kept all the same.
  }
}

void Ledger::record(const Job& job, const std::string& recipe,
                    const std::vector<Staged>& outputs) const {
  std::vector<Record> own;
  const Staged* piece = nullptr;
  for (const Staged& output : outputs) {
    if (job.gathers_latents && output.destination == job.latents) {
      piece = &output;
      continue;
    }
    Record& record = own.emplace_back(Record::describing(output.path));
    record.recipe = recipe;
    record.write(output.destination);
  }
  if (piece != nullptr) collection_->record(job.name, piece->path, recipe_of_latents(recipe, own));
}

}  // namespace quark::cli
