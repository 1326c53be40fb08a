#include "outbox.h"

#include <algorithm>
#include <utility>

namespace quark::server {
namespace {

constexpr size_t kStateChunkBytes = 60 << 10;  // A frame or a ping may have to wait for one.

}  // namespace

Outbox::Place Outbox::reserve() {
  if (!is_closed_) waiting_.emplace_back();
  return front_ + waiting_.size() - 1;
}

Outbox::Place Outbox::push_step(uint32_t step, Message message) {
  push(std::move(message));
  const Place first = reserve();
  for (int frame = 1; frame < kFramesPerStep; ++frame) reserve();
  unacknowledged_.push_back({step, first});
  return first;
}

void Outbox::fill(Place place, Message message) {
  if (!is_closed_) waiting_.at(place - front_) = std::move(message);
}

void Outbox::push_state(std::vector<std::byte> state) {
  if (is_closed_) return;
  push(state_message(state.size()));
  state_ = std::move(state);
  state_sent_ = 0;
  state_announced_ = front_ + waiting_.size();
}

void Outbox::close(Message error, Message closing) {
  if (std::exchange(is_closed_, true)) return;
  waiting_ = {std::move(error), std::move(closing)};
  drop_state();
}

std::optional<Message> Outbox::pop() {
  if (receipt_) return received_message(*std::exchange(receipt_, std::nullopt));
  if (!waiting_.empty() && waiting_.front()) {
    std::optional<Message> message = std::move(waiting_.front());
    waiting_.pop_front();
    ++front_;
    return message;
  }
  if (state_.empty() || front_ < state_announced_ || state_sent_ >= state_allowed_)
    return std::nullopt;
  const size_t bytes = std::min(kStateChunkBytes, state_.size() - state_sent_);
  Message chunk = chunk_message(std::span(state_).subspan(state_sent_, bytes));
  state_sent_ += bytes;
  if (state_sent_ == state_.size()) drop_state();
  return chunk;
}

void Outbox::acknowledge(uint32_t step) {
  // What has not been sent cannot have come, whatever the client says.
  while (!unacknowledged_.empty() && unacknowledged_.front().number <= step &&
         unacknowledged_.front().first_frame <= front_) {
    unacknowledged_.pop_front();
  }
}

}  // namespace quark::server
