#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <vector>

#include "batch_scheduler.h"

namespace quark::server {

/// Admits players, gives each a slot, and steps whichever batch is due first. It knows nothing of
/// the network. Any thread may call it.
class Admission {
 public:
  explicit Admission(int max_worlds);

  /// If there is no room, the session says so and closes.
  std::shared_ptr<Session> join(std::function<void()> wake_connection);
  /// For players who have come before `run`.
  void tell_progress(std::string_view task, int64_t done, int64_t total);

  /// Returns after `close`. The schedulers must have `max_worlds` slots in all.
  void run(std::list<BatchScheduler> schedulers, const Offer& offer, const WorldOptions& options);
  /// Sends everyone away, and those who come later. Only the first call counts.
  void close(Refusal refusal, const std::string& reason);

  bool is_ready() const;
  bool is_closed() const;
  /// The reason, if it was closed as `Refusal::kFailed`.
  std::optional<std::string> failure() const;
  const Metrics& metrics() const { return metrics_; }

 private:
  using Clock = BatchScheduler::Clock;

  void wake();
  void sleep(std::optional<Clock::time_point> until);
  void place_newcomers(std::list<BatchScheduler>& schedulers, const Offer& offer,
                       const WorldOptions& options);
  /// Needs `mutex_`.
  void forget_departed();

  const size_t max_worlds_;
  Metrics metrics_;

  mutable std::mutex mutex_;                        // Taken before any session's.
  std::vector<std::shared_ptr<Session>> sessions_;  // In order of arrival.
  std::optional<Message> progress_;
  bool is_ready_ = false;
  std::optional<std::pair<Refusal, std::string>> closing_;

  std::mutex wake_mutex_;  // Taken after any session's.
  std::condition_variable woken_;
  bool has_news_ = false;
};

}  // namespace quark::server
