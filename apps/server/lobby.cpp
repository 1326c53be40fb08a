#include "lobby.h"

#include <algorithm>
#include <utility>

#include "core/format.h"

namespace quark::server {

Lobby::Lobby(int max_worlds) : max_worlds_(max_worlds) { metrics_.max_worlds = max_worlds; }

std::shared_ptr<Session> Lobby::join(std::function<void()> wake_connection) {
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

void Lobby::tell_progress(std::string_view task, int64_t done, int64_t total) {
  const std::scoped_lock lock(mutex_);
  if (is_ready_) return;
  forget_departed();
  Message message = loading_message(task, done, total);
  if (progress_ && progress_->bytes == message.bytes) return;
  progress_ = std::move(message);
  for (const std::shared_ptr<Session>& session : sessions_) session->tell_progress(*progress_);
}

void Lobby::run(std::list<Table> tables, const Offer& offer, const WorldOptions& options) {
  Crew crew(max_worlds_);  // Its work ends before the tables do.
  while (!is_closed()) {
    for (Table& table : tables) table.attend(crew, [this] { wake(); });
    seat_newcomers(tables, offer, options);
    metrics_.device_bytes = tables.front().executor().model().allocated_bytes();

    Table* next = nullptr;
    std::optional<Clock::time_point> soonest;
    for (Table& table : tables) {
      if (const auto due = table.due(); due && (!soonest || due < soonest)) {
        next = &table;
        soonest = due;
      }
    }
    if (soonest && *soonest <= Clock::now()) {
      next->step(crew, metrics_);
    } else {
      sleep(soonest);
    }
  }
}

void Lobby::seat_newcomers(std::list<Table>& tables, const Offer& offer,
                           const WorldOptions& options) {
  const std::scoped_lock lock(mutex_);
  is_ready_ = true;
  forget_departed();
  for (const std::shared_ptr<Session>& session : sessions_) {
    if (session->is_welcomed()) continue;
    // There may be none, until the chore of one who has left is done.
    const auto table = std::ranges::find_if(tables, &Table::has_room);
    if (table == tables.end()) return;
    session->welcome(offer);
    table->seat(session, options);
    wake();
  }
}

void Lobby::close(Refusal refusal, const std::string& reason) {
  const std::scoped_lock lock(mutex_);
  if (closing_) return;
  closing_.emplace(refusal, reason);
  for (const std::shared_ptr<Session>& session : sessions_) session->refuse(refusal, reason);
  wake();
}

bool Lobby::is_ready() const {
  const std::scoped_lock lock(mutex_);
  return is_ready_ && !closing_;
}

bool Lobby::is_closed() const {
  const std::scoped_lock lock(mutex_);
  return closing_.has_value();
}

std::optional<std::string> Lobby::failure() const {
  const std::scoped_lock lock(mutex_);
  if (!closing_ || closing_->first != Refusal::kFailed) return std::nullopt;
  return closing_->second;
}

void Lobby::forget_departed() {
  std::erase_if(sessions_, [](const auto& session) { return session->is_over(); });
  metrics_.worlds = sessions_.size();
}

void Lobby::wake() {
  const std::scoped_lock lock(wake_mutex_);
  has_news_ = true;
  woken_.notify_one();
}

void Lobby::sleep(std::optional<Clock::time_point> until) {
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
