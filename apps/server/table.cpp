#include "table.h"

#include <algorithm>
#include <utility>

#include "quark/core/error.h"

namespace quark::server {

std::list<Table> Table::for_worlds(const Model& model, int max_worlds, Schedule schedule) {
  std::list<Table> tables;
  for (int left = max_worlds; left > 0; left -= kMostSeats) {
    tables.emplace_back(model, std::min(left, kMostSeats), schedule);
  }
  return tables;
}

Table::Table(const Model& model, int seats, Schedule schedule)
    : executor_(model, seats, schedule), capacity_(seats) {}

void Table::seat(std::shared_ptr<Session> session, const WorldOptions& options) {
  seats_.emplace_back(std::move(session), executor_, options);
}

void Table::attend(Crew& crew, const std::function<void()>& after_chore) {
  seats_.remove_if([](const Seat& seat) { return seat.session().is_over() && !seat.is_busy(); });
  for (Seat& seat : seats_) {
    std::optional<Command> command = seat.take_commands();
    if (std::function<void()> encoding = seat.catch_up()) crew.encode(std::move(encoding));
    if (!command) continue;
    crew.do_chore([&seat, after_chore, slow = std::move(*command)] {
      seat.do_chore(slow);
      after_chore();
    });
  }
}

std::optional<Table::Clock::time_point> Table::due() const {
  return std::ranges::any_of(seats_, &Seat::wants_step) ? std::optional(due_) : std::nullopt;
}

void Table::step(Crew& crew, Metrics& metrics) {
  std::vector<Seat*> batch;
  std::vector<Input> inputs;
  std::vector<World*> worlds;
  std::vector<Control> controls;
  for (Seat& seat : seats_) {
    if (!seat.wants_step() || seat.tell_if_lost()) continue;
    batch.push_back(&seat);
    inputs.push_back(seat.begin_step());
    worlds.push_back(&seat.world());
    controls.push_back(inputs.back().control);
  }
  if (batch.empty()) return;

  const Clock::time_point started = Clock::now();
  const auto period = std::chrono::nanoseconds(std::chrono::seconds(kFramesPerStep)) /
                      executor_.model().info().frames_per_second;
  // A little lateness is made up for. A pause is not.
  due_ = (started - due_ < period ? due_ : started) + period;
  std::vector<DeviceFrames> frames;
  try {
    frames = executor_.submit(worlds, controls);
  } catch (const DeviceError&) {
    // Worlds are lost only on a device that can go on.
    if (std::ranges::count_if(batch, &Seat::tell_if_lost) == 0) throw;
    return;
  }
  // Queueing the next step any sooner would make its input stale.
  frames.front().wait();
  const double seconds = std::chrono::duration<double>(Clock::now() - started).count();

  metrics.count_batch(seconds);
  metrics.world_steps += batch.size();
  for (size_t row = 0; row < batch.size(); ++row) {
    if (std::function<void()> encoding = batch[row]->end_step(inputs[row], frames[row], seconds)) {
      crew.encode(std::move(encoding));
    } else {
      metrics.dropped_frames += kFramesPerStep;
    }
  }
}

}  // namespace quark::server
