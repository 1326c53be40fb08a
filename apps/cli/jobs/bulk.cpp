// `generate --jobs`: many rollouts, stepped in batches.
#include <algorithm>

#include "clashes.h"
#include "commands.h"
#include "core/check.h"
#include "core/utf8.h"
#include "jobs/batch.h"
#include "terminal/messages.h"

namespace quark::cli {
namespace {

namespace fs = std::filesystem;

ClashCheck check_files(const std::vector<Job>& jobs, const fs::path& list,
                       const LatentsCollection* collection) {
  const auto name = [](size_t index) { return fmt::format("job {}", index + 1); };
  ClashCheck check;
  if (collection != nullptr) {
    for (const fs::path& path : {collection->file(), collection->pieces()})
      check.writes(path, "--latents");
  }
  try {
    for (size_t index = 0; index < jobs.size(); ++index) {
      for (const fs::path& path : jobs[index].outputs()) check.writes(path, name(index));
    }
    check.reads(list, "--jobs");
  } catch (const InputError& error) {
    fail("{}: {}", to_utf8(list), error.what());
  }
  try {
    for (size_t index = 0; index < jobs.size(); ++index) {
      for (const fs::path& path : jobs[index].inputs()) check.reads(path, name(index));
    }
  } catch (const InputError& error) {
    fail("{}: {}, or use two lists, since jobs run in any order", to_utf8(list), error.what());
  }
  return check;
}

void gather(LatentsCollection& collection, const std::vector<std::string>& names,
            const Tally& tally, bool is_part) {
  collection.supersede(tally.with_gathered_latents, tally.with_own_latents);
  if (!collection.gather(names, /*may_defer=*/is_part)) {
    print_note(fmt::format("another run is at work, and will gather the latents in {} when it ends",
                           to_utf8(collection.file())));
    return;
  }
  for (const std::string& job : tally.with_gathered_latents) {
    require(collection.has_gathered(job),
            "{} lacks the latents of {}, which were removed or are being made anew: run the list "
            "again",
            to_utf8(collection.file()), job);
  }
}

}  // namespace

void generate_jobs(const GenerateOptions& options, const ModelOptions& model_options) {
  std::optional<LatentsCollection> latents;
  if (options.job.latents) latents.emplace(*options.job.latents, options.jobs->parent_path());
  LatentsCollection* const collection = latents ? &*latents : nullptr;
  std::vector<Job> all = read_jobs(*options.jobs, options.job);
  const ClashCheck check = check_files(all, *options.jobs, collection);
  const ModelChoice choice(options.model);
  choice.protect(check);

  std::vector<std::string> names;
  std::vector<Job> share;
  for (size_t index = 0; index < all.size(); ++index) {
    Job& job = all[index];
    names.push_back(job.name);
    if (index % options.parts != options.part - 1) continue;
    job.gathers_latents = collection != nullptr && !job.latents;
    if (job.gathers_latents) job.latents = collection->piece_for(job.name);
    share.push_back(std::move(job));
  }
  const size_t count = share.size();
  const bool has_pictures =
      std::ranges::any_of(share, [](const Job& job) { return job.image.has_value(); });

  // Not the device or the batch size, so that any machine can go on with a list.
  const Schedule schedule = options.schedule.value_or(Schedule::kThroughput);
  Ledger ledger(choice,
                fmt::format("{};{};{}", model_options.quant, model_options.target,
                            schedule == Schedule::kLatency ? "latency" : "throughput"),
                collection);
  const auto load = [&](int places) {
    if (collection != nullptr) collection->require_writable();
    if (has_pictures) choice.note_if_demo();
    return Executor(Model(choice.path, model_options), places, schedule);
  };
  if (collection != nullptr) platform::tidy_around(collection->file());
  const Tally tally = Batch(ledger, options.batch, load, choice.seed_picture).run(std::move(share));
  if (collection != nullptr) gather(*collection, names, tally, options.parts > 1);

  if (tally.trusted > 0) {
    print_note(fmt::format(
        "trusted {} finished {} whose outputs were found without a record of what made them",
        tally.trusted, tally.trusted == 1 ? "job" : "jobs"));
  }
  print_result(fmt::format("Jobs: {} done, {} finished before, {} failed", tally.done,
                           tally.finished_before, tally.failed));
  require(tally.failed == 0, "{} of {} jobs failed. Running the list again tries only those",
          tally.failed, count);
}

}  // namespace quark::cli
