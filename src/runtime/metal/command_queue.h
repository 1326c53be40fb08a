#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <span>
#include <string>

#include "runtime/metal/dispatch.h"

namespace quark::metal {

using Dispatches = std::shared_ptr<const std::vector<Dispatch>>;

/// All of a device's work, in order. It holds a command buffer only until a wait finds it finished,
/// and never more than a few. Any thread may use it.
class CommandQueue {
 public:
  /// How many command buffers have been committed, up to some point.
  using Ticket = uint64_t;

  explicit CommandQueue(const Object& gpu);
  CommandQueue(const CommandQueue&) = delete;
  CommandQueue& operator=(const CommandQueue&) = delete;
  ~CommandQueue();

  Ticket run(const Dispatches& dispatches);
  /// Once any work has failed, this throws a `DeviceError`, and so does `run`.
  void wait(Ticket ticket);
  Ticket latest() const;

 private:
  struct InFlight {
    Object command_buffer;
    Dispatches dispatches;
  };

  Ticket commit(std::span<const Dispatch> part, const Dispatches& whole);
  void retire_until(Ticket ticket);

  Object queue_;
  mutable std::mutex mutex_;
  std::deque<InFlight> in_flight_;
  Ticket retired_ = 0;
  std::string failure_;
};

}  // namespace quark::metal
