#include "admission.h"

#include <algorithm>
#include <utility>

#include "core/format.h"

namespace quark::server {

Admission::Admission(int max_worlds) : max_worlds_(max_worlds) { metrics_.max_worlds = max_worlds; }

std::shared_ptr<Session> Admission::join(std::function<void()> wake_connection) {
  auto session = std::make_shared<Session>(
      Session::Wakers{std::move(wake_connection), [this] { wake(); }}, metrics_);
  const std::scoped_lock lock(mutex_);
  forget_departed();
  if (closing_) {
    session->refuse(closing_->first, closing_->second);
  } else if (sessions_.size() == max_worlds_) {
    session->refuse(Refusal::kFull,
                    max_worlds_ == 1
                        ? "the server's one world is in use"
                        : fmt::format("all {} of the server's worlds are in use", max_worlds_));
  } else {
    if (progress_ && !is_ready_) session->tell_progress(*progress_);
    sessions_.push_back(session);
    metrics_.worlds = sessions_.size();
    wake();
  }
  return session;
}

void Admission::tell_progress(std::string_view task, int64_t done, int64_t total) {
  const std::scoped_lock lock(mutex_);
  if (is_ready_) return;
  forget_departed();
  Message message = loading_message(task, done, total);
  if (progress_ && progress_->bytes == message.bytes) return;
  progress_ = std::move(message);
  for (const std::shared_ptr<Session>& session : sessions_) session->tell_progress(*progress_);
}

void Admission::run(std::list<BatchScheduler> schedulers, const Offer& offer,
                    const WorldOptions& options) {
  WorkerPool workers(max_worlds_);  // Its work ends before the schedulers do.
  while (!is_closed()) {
    for (BatchScheduler& scheduler : schedulers) scheduler.attend(workers, [this] { wake(); });
    place_newcomers(schedulers, offer, options);
    metrics_.device_bytes = schedulers.front().executor().model().allocated_bytes();

    BatchScheduler* next = nullptr;
    std::optional<Clock::time_point> soonest;
    for (BatchScheduler& scheduler : schedulers) {
      if (const auto due = scheduler.due(); due && (!soonest || due < soonest)) {
        next = &scheduler;
        soonest = due;
      }
    }
    if (soonest && *soonest <= Clock::now()) {
      next->step(workers, metrics_);
    } else {
      sleep(soonest);
    }
  }
}

void Admission::place_newcomers(std::list<BatchScheduler>& schedulers, const Offer& offer,
                                const WorldOptions& options) {
  const std::scoped_lock lock(mutex_);
  is_ready_ = true;
  forget_departed();
  for (const std::shared_ptr<Session>& session : sessions_) {
    if (session->is_welcomed()) continue;
    // There may be none, until the chore of one who has left is done.
    const auto scheduler = std::ranges::find_if(schedulers, &BatchScheduler::has_room);
    if (scheduler == schedulers.end()) return;
    session->welcome(offer);
    scheduler->add(session, options);
    wake();
  }
}

void Admission::close(Refusal refusal, const std::string& reason) {
  const std::scoped_lock lock(mutex_);
  if (closing_) return;
  closing_.emplace(refusal, reason);
  for (const std::shared_ptr<Session>& session : sessions_) session->refuse(refusal, reason);
  wake();
}

bool Admission::is_ready() const {
  const std::scoped_lock lock(mutex_);
  return is_ready_ && !closing_;
}

bool Admission::is_closed() const {
  const std::scoped_lock lock(mutex_);
  return closing_.has_value();
}

std::optional<std::string> Admission::failure() const {
  const std::scoped_lock lock(mutex_);
  if (!closing_ || closing_->first != Refusal::kFailed) return std::nullopt;
  return closing_->second;
}

void Admission::forget_departed() {
  std::erase_if(sessions_, [](const auto& session) { return session->is_over(); });
  metrics_.worlds = sessions_.size();
}

void Admission::wake() {
  const std::scoped_lock lock(wake_mutex_);
  has_news_ = true;
  woken_.notify_one();
}

void Admission::sleep(std::optional<Clock::time_point> until) {
  std::unique_lock lock(wake_mutex_);
  const auto has_news = [this] { return has_news_; };
  if (until) {
    woken_.wait_until(lock, *until, has_news);
  } else {
    woken_.wait(lock, has_news);
  }
  has_news_ = false;
}

}  // namespace quark::server
