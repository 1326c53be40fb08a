#include "runtime/metal/command_queue.h"

#include <algorithm>

#include "core/check.h"

namespace quark::metal {
namespace {

/// Metal blocks at 64.
constexpr CommandQueue::Ticket kMostInFlight = 32;

/// The GPU starts on one command buffer while the next is encoded. macOS may end any that keeps the
/// display waiting for half a second, in which an M1 does about 1e12 operations at best.
size_t count_for_command_buffer(std::span<const Dispatch> dispatches) {
  constexpr size_t kMostDispatches = 256;
  constexpr double kEnoughFlops = 3e11;
  size_t count = 0;
  for (double flops = 0;
       count < std::min(dispatches.size(), kMostDispatches) && flops < kEnoughFlops;)
    flops += dispatches[count++].flops();
  return count;
}

}  // namespace

CommandQueue::CommandQueue(const Object& gpu) {
  const AutoreleasePool pool;
  queue_ = Object::adopt(api().new_queue(gpu.get()));
  require<DeviceError>(static_cast<bool>(queue_), "Metal could not make a command queue");
}

CommandQueue::~CommandQueue() { retire_until(latest()); }

CommandQueue::Ticket CommandQueue::run(const Dispatches& dispatches) {
  Ticket ticket = latest();
  for (std::span<const Dispatch> rest = *dispatches; !rest.empty();) {
    const size_t count = count_for_command_buffer(rest);
    wait(ticket - std::min(ticket, kMostInFlight - 1));
    ticket = commit(rest.first(count), dispatches);
    rest = rest.subspan(count);
  }
  return ticket;
}

CommandQueue::Ticket CommandQueue::commit(std::span<const Dispatch> part, const Dispatches& whole) {
  const AutoreleasePool pool;
  Object command_buffer = Object::retain(api().command_buffer(queue_.get()));
  Id encoder = api().compute_encoder(command_buffer.get());
  require<DeviceError>(encoder != nullptr, "Metal could not make a command buffer");
  for (const Dispatch& dispatch : part) dispatch.encode(encoder);
  api().end_encoding(encoder);

  const std::scoped_lock lock(mutex_);
  api().commit(command_buffer.get());
  in_flight_.push_back({std::move(command_buffer), whole});
  return retired_ + in_flight_.size();
}

void CommandQueue::wait(Ticket ticket) {
  retire_until(ticket);
  const std::scoped_lock lock(mutex_);
  require<DeviceError>(failure_.empty(), "the GPU failed: {}", failure_);
}

void CommandQueue::retire_until(Ticket ticket) {
  const AutoreleasePool pool;
  std::unique_lock lock(mutex_);
  while (retired_ < ticket) {
    const Object oldest = in_flight_.front().command_buffer;
    const Ticket before = retired_;
    lock.unlock();
    api().wait_until_completed(oldest.get());
    lock.lock();
    if (retired_ != before) continue;  // Another thread waited for it too.
    if (failure_.empty() && api().status(oldest.get()) != kStatusCompleted)
      failure_ = describe_error(api().error(oldest.get()));
    in_flight_.pop_front();
    ++retired_;
  }
}

CommandQueue::Ticket CommandQueue::latest() const {
  const std::scoped_lock lock(mutex_);
  return retired_ + in_flight_.size();
}

}  // namespace quark::metal
