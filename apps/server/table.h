#pragma once

#include <chrono>
#include <list>
#include <optional>
#include <vector>

#include "crew.h"
#include "seat.h"

namespace quark::server {

/// The worlds that step in one batch, at the model's pace. One thread at a time may use it.
class Table {
 public:
  using Clock = std::chrono::steady_clock;

  /// A larger batch is no faster for each world. It only keeps its players waiting for longer, and
  /// has more sizes to compile.
  static constexpr int kMostSeats = 8;
  /// As many as it takes to seat `max_worlds`.
  static std::list<Table> for_worlds(const Model& model, int max_worlds, Schedule schedule);

  Table(const Model& model, int seats, Schedule schedule);

  const Executor& executor() const { return executor_; }
  bool has_room() const { return seats_.size() < capacity_; }
  void seat(std::shared_ptr<Session> session, const WorldOptions& options);

  /// Frees the seats of those who have left, and takes the others' commands. `after_chore` is
  /// called from the crew's threads.
  void attend(Crew& crew, const std::function<void()>& after_chore);
  /// When to step next, if anybody is playing.
  std::optional<Clock::time_point> due() const;
  void step(Crew& crew, Metrics& metrics);

 private:
  Executor executor_;
  size_t capacity_;
  std::list<Seat> seats_;
  Clock::time_point due_;
};

}  // namespace quark::server
