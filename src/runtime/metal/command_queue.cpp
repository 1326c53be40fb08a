#include "runtime/metal/command_queue.h"

#include <algorithm>
#include <utility>

#include "core/check.h"

namespace quark::metal {
namespace {

/// About a twentieth of a second on an M1, which does some 1e12 operations a second at best.
size_t count_for_command_buffer(std::span<const Dispatch> dispatches) {
  constexpr size_t kMostDispatches = 64;
  constexpr double kMostFlops = 5e10;
  const size_t most = std::min(dispatches.size(), kMostDispatches);
  size_t count = 1;
  for (double flops = dispatches[0].flops(); count < most; ++count) {
    flops += dispatches[count].flops();
    if (flops > kMostFlops) break;
  }
  return count;
}

std::string explain(const std::string& error) {
  if (error.find("ImpactingInteractivity") == std::string::npos) return "the GPU failed: " + error;
  return fmt::format(
      "macOS ended the GPU's work because it held up the display: {}. To avoid that, close other "
      "programs that use the GPU, run a smaller model or fewer worlds, let the display sleep, or "
      "start with AGX_RELAX_CDM_CTXSTORE_TIMEOUT=1, which may make the display stutter",
      error);
}

}  // namespace

CommandQueue::CommandQueue(Object gpu) : gpu_(std::move(gpu)) {
  const AutoreleasePool pool;
  queue_ = Object::adopt(api().new_queue(gpu_.get()));
  require<DeviceError>(static_cast<bool>(queue_), "Metal could not make a command queue");
}

CommandQueue::~CommandQueue() { wait_for_all(); }

CommandQueue::Ticket CommandQueue::run(const Dispatches& dispatches, const Ticket& after) {
  if (dispatches->empty()) return after;
  const auto outcome = std::make_shared<Outcome>();
  for (std::span<const Dispatch> rest = *dispatches; !rest.empty();) {
    const std::span part = rest.first(count_for_command_buffer(rest));
    const AutoreleasePool pool;
    const std::scoped_lock lock(mutex_);
    Object command_buffer = encode(part);  // While the GPU is still busy.
    const bool has_same_queue = retire();
    if (after && !after->failure.empty()) return after;
    if (outcome->is_final) break;
    if (!has_same_queue) continue;
    if (!command_buffer) {
      outcome->failure = "Metal could not make a command buffer";
      outcome->is_final = true;
      break;
    }
    api().commit(command_buffer.get());
    rest = rest.subspan(part.size());
    in_flight_ = {std::move(command_buffer), dispatches, outcome, rest.empty()};
  }
  return outcome;
}

Object CommandQueue::encode(std::span<const Dispatch> dispatches) {
  if (!queue_) queue_ = Object::adopt(api().new_queue(gpu_.get()));
  Object command_buffer = Object::retain(api().command_buffer(queue_.get()));
  Id encoder = api().compute_encoder(command_buffer.get());
  if (encoder == nullptr) return {};
  for (const Dispatch& dispatch : dispatches) dispatch.encode(encoder);
  api().end_encoding(encoder);
  return command_buffer;
}

bool CommandQueue::retire() {
  const AutoreleasePool pool;
  const InFlight work = std::exchange(in_flight_, {});
  if (!work.command_buffer) return true;
  api().wait_until_completed(work.command_buffer.get());
  const bool went_well = api().status(work.command_buffer.get()) == kStatusCompleted;
  if (!went_well) {
    work.outcome->failure = explain(describe_error(api().error(work.command_buffer.get())));
    queue_ = {};  // Metal may ignore a queue "for causing prior GPU errors".
  }
  work.outcome->is_final = work.is_last || !went_well;
  return went_well;
}

std::string CommandQueue::wait(const Ticket& ticket) {
  if (!ticket) return {};
  if (!ticket->is_final) {
    const std::scoped_lock lock(mutex_);
    if (!ticket->is_final) retire();
  }
  return ticket->failure;
}

void CommandQueue::wait_for_all() {
  const std::scoped_lock lock(mutex_);
  retire();
}

}  // namespace quark::metal
