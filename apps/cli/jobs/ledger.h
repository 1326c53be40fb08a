#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "job.h"
#include "jobs/digests.h"
#include "jobs/latents_collection.h"
#include "model_choice.h"
#include "rollout.h"

namespace quark::cli {

enum class Standing : uint8_t {
  kToDo,
  kFinished,
  kTrusted,     // Its outputs were found without records.
  kUnrecorded,  // Likewise, and they have none yet.
};

/// Knows which jobs are finished, from their outputs' records.
class Ledger {
 public:
  /// `options` is text that differs if an option that bears on the results does. `collection` may
  /// be null. It reads the whole model.
  Ledger(const ModelChoice& model, std::string options, LatentsCollection* collection);

  /// A digest of all that the job's results depend on, with its inputs as they are now.
  std::string recipe_of(const Job& job);
  /// For after the model is loaded.
  void require_same_model();

  Standing standing_of(const Job& job);

  // These need the claims on the job's outputs.

  /// Takes unrecorded outputs to be those of the job as it is now, so that a later edit shows.
  void trust(const Job& job);
  /// Call it before the outputs are published.
  void record(const Job& job, const std::string& recipe, const std::vector<Staged>& outputs) const;

 private:
  std::string digest_of_model();

  std::vector<std::filesystem::path> model_files_;
  std::filesystem::path config_;
  DigestCache digests_;
  std::string model_;
  std::string seed_picture_;
  std::string options_;
  LatentsCollection* collection_;
};

}  // namespace quark::cli
