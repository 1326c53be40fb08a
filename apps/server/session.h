#pragma once

#include <deque>
#include <functional>
#include <mutex>
#include <optional>

#include "metrics.h"
#include "outbox.h"
#include "pending_input.h"
#include "rate_limit.h"

namespace quark::server {

/// One player's side of the protocol, between a connection and admission. It checks what comes in,
/// and bounds what waits in either direction. Any thread may call it.
class Session {
 public:
  /// Neither may block, or call the session.
  struct Wakers {
    std::function<void()> connection;  // There may be something to send.
    std::function<void()> admission;   // There may be something to do.
  };
  Session(Wakers wakers, Metrics& metrics);

  // For the connection.
  void receive(std::string_view bytes, bool is_binary);
  std::optional<Message> next_message();
  /// The connection has gone, and is not woken again.
  void leave();

  /// It has left, or been sent away.
  bool is_over() const;

  // For admission.
  void tell_progress(Message message);
  void welcome(const Offer& offer);
  bool is_welcomed() const;
  std::optional<Command> next_command();
  /// Ends a `kSave`, `kLoad` or `kPicture`, so that another may come.
  void finish_transfer(std::vector<std::byte> state = {});
  Input take_input();
  /// Whether a step's frames may be sent now.
  bool keeps_up() const;

  void send(Message message);
  Outbox::Place send_step(uint32_t step, Message message);
  void send_frame(Outbox::Place place, Message message);
  void refuse(Refusal refusal, std::string_view text);

 private:
  // These need the lock.
  void take_command(Command command);
  void take_chunk(std::string_view bytes);
  void begin_upload(Command command);
  void enqueue(Command command);
  void push_refusal(Refusal refusal, std::string_view text);
  void wake_connection();

  Metrics& metrics_;
  mutable std::mutex mutex_;
  Wakers wakers_;
  std::optional<Offer> offer_;
  bool has_left_ = false;

  RateLimit messages_;
  RateLimit slow_commands_;
  PendingInput input_;
  std::deque<Command> commands_;
  std::optional<Command> uploading_;
  bool is_transferring_ = false;
  Outbox outbox_;
};

}  // namespace quark::server
