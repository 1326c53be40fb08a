#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "protocol.h"

namespace quark::server {

/// What waits to be sent to one player, in order. A frame takes its place before it is encoded.
class Outbox {
 public:
  using Place = uint64_t;

  void push(Message message) { fill(reserve(), std::move(message)); }
  /// Pushes a step's message, and returns the first of the places for its frames.
  Place push_step(uint32_t step, Message message);
  void fill(Place place, Message message);
  /// Its chunks go out when nothing else is ready, so that play goes on meanwhile.
  void push_state(std::vector<std::byte> state);
  void drop_state() { state_ = std::vector<std::byte>(); }
  void allow_state_up_to(size_t bytes) { state_allowed_ = bytes; }
  /// It goes first, and in place of any earlier one that waits.
  void push_receipt(size_t bytes) { receipt_ = bytes; }
  /// Forgets all that waits, and takes nothing after these two.
  void close(Message error, Message closing);

  std::optional<Message> pop();

  /// A browser reads on however far behind its page is, so only the page can say what has come.
  void acknowledge(uint32_t step);
  size_t unacknowledged_steps() const { return unacknowledged_.size(); }
  size_t size() const { return waiting_.size(); }
  bool is_sending_state() const { return !state_.empty(); }
  bool is_closed() const { return is_closed_; }

 private:
  struct Step {
    uint32_t number;
    Place first_frame;
  };

  Place reserve();

  std::deque<std::optional<Message>> waiting_;
  Place front_ = 0;  // The place of the first that waits.
  std::deque<Step> unacknowledged_;
  std::vector<std::byte> state_;
  Place state_announced_ = 0;  // No chunk goes before this place is the first.
  size_t state_sent_ = 0;
  size_t state_allowed_ = SIZE_MAX;
  std::optional<size_t> receipt_;
  bool is_closed_ = false;
};

}  // namespace quark::server
