#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "jobs/ledger.h"

namespace quark::cli {

/// What became of a run's jobs.
struct Tally {
  int64_t done = 0;
  int64_t finished_before = 0;
  int64_t trusted = 0;  // Among those finished before.
  int64_t failed = 0;
  // The names of all that are finished.
  std::vector<std::string> with_gathered_latents;
  std::vector<std::string> with_own_latents;
};

/// Keeps a batch full: a job that ends gives its place to the next. One that fails is reported, and
/// the rest go on. One that another run is working on is put off until that run has ended it.
class Batch {
 public:
  /// Called when the first job needs it, with how many places it should have.
  using Loader = std::function<Executor(int places)>;

  Batch(Ledger& ledger, int places, Loader load, std::optional<Opening> default_picture);

  Tally run(std::vector<Job> jobs);

 private:
  struct Running {
    explicit Running(const Job& job) : claims(job) {}

    Claims claims;  // First, so that they outlast what is staged.
    std::string recipe;
    std::optional<Rollout> rollout;
  };

  bool is_finished(const Job& job, Standing standing);
  std::unique_ptr<Running> claim(const Job& job) const;
  /// False if another run has the job.
  bool try_to_start(const Job& job);
  void fill();
  void step();
  void succeed(const Job& job);
  template <class Work>
  bool attempt(const Job& job, const Work& work);

  Ledger& ledger_;
  size_t places_;
  Loader load_;
  std::optional<Opening> default_picture_;
  std::optional<Executor> executor_;
  std::deque<Job> waiting_;
  std::deque<Job> put_off_;
  std::vector<std::unique_ptr<Running>> running_;
  Tally tally_;
};

}  // namespace quark::cli
