#include "session.h"

#include <new>
#include <utility>

#include "core/check.h"

namespace quark::server {
namespace {

constexpr int kMessagesPerSecond = 500;
constexpr int kMessageBurst = 4000;  // More than the page piles up in the longest stall of a link.
constexpr size_t kUncountedChunkBytes = 64 << 10;
constexpr int kSlowCommandsPerSecond = 2;
constexpr int kSlowCommandBurst = 10;
constexpr size_t kMaxWaitingCommands = 16;
constexpr size_t kMaxWaitingMessages = 256;
/// Enough for a round trip of 200 ms. More would only add delay for a player who cannot keep up.
constexpr size_t kMaxUnacknowledgedSteps = 3;

}  // namespace

Session::Session(Wakers wakers, Metrics& metrics)
    : metrics_(metrics),
      wakers_(std::move(wakers)),
      messages_(kMessagesPerSecond, kMessageBurst),
      slow_commands_(kSlowCommandsPerSecond, kSlowCommandBurst) {
  outbox_.push(hello_message());
}

void Session::receive(std::string_view bytes, bool is_binary) {
  const std::scoped_lock lock(mutex_);
  if (outbox_.is_closed()) return;
  if ((!is_binary || bytes.size() < kUncountedChunkBytes) && !messages_.allows()) {
    return push_refusal(Refusal::kTooManyMessages,
                        fmt::format("a player may send {} messages a second", kMessagesPerSecond));
  }
  if (!offer_)
    return push_refusal(Refusal::kNotReady, "the model is still loading: wait for \"ready\"");
  try {
    if (is_binary) return take_chunk(bytes);
    take_command(parse_command(bytes, offer_->button_count()));
  } catch (const InputError& error) {
    push_refusal(Refusal::kBadMessage, error.what());
  } catch (const std::bad_alloc&) {
    push_refusal(Refusal::kFailed, "the server has too little free memory");
  }
}

void Session::take_command(Command command) {
  const Command::Type type = command.type;
  if (type == Command::kInput) return input_.add(command.input);
  if (type == Command::kAck) {
    outbox_.acknowledge(command.step);
    return wakers_.admission();
  }
  if (type == Command::kMore) {
    outbox_.allow_state_up_to(command.up_to);
    return wake_connection();
  }
  if (type == Command::kCancel) {
    if (std::exchange(uploading_, std::nullopt)) is_transferring_ = false;
    return outbox_.drop_state();
  }

  const bool is_upload = type == Command::kPicture || type == Command::kLoad;
  const bool is_transfer = is_upload || type == Command::kSave;
  if (commands_.size() >= kMaxWaitingCommands) {
    return push_refusal(Refusal::kTooFast,
                        fmt::format("{} commands are waiting already", kMaxWaitingCommands));
  }
  if (is_transfer && (is_transferring_ || outbox_.is_sending_state())) {
    return push_refusal(Refusal::kTooFast, "a picture or a saved world is still on its way");
  }
  if ((is_transfer || type == Command::kReset) && !slow_commands_.allows()) {
    return push_refusal(
        Refusal::kTooFast,
        fmt::format("a player may reset, save or load {} times a second", kSlowCommandsPerSecond));
  }
  if (is_upload) return begin_upload(std::move(command));
  is_transferring_ |= is_transfer;
  if (type == Command::kSave) outbox_.allow_state_up_to(command.up_to);
  // Taken now, so that a client may send the next input without waiting for this step.
  if (type == Command::kStep) command.input = input_.take(offer_->max_mouse());
  enqueue(std::move(command));
}

void Session::begin_upload(Command command) {
  const bool is_picture = command.type == Command::kPicture;
  const size_t most = is_picture ? kMaxPictureBytes : offer_->max_state_bytes;
  if (command.bytes > most) {
    return push_refusal(Refusal::kTooLarge,
                        fmt::format("the file has {} bytes, and {} may have {}", command.bytes,
                                    is_picture ? "a picture" : "a world of this model", most));
  }
  command.upload.reserve(command.bytes);
  uploading_ = std::move(command);
  is_transferring_ = true;
  outbox_.push(upload_message());
  wake_connection();
}

void Session::take_chunk(std::string_view bytes) {
  require(uploading_.has_value(), "binary messages may only follow \"upload\"");
  std::string& upload = uploading_->upload;
  require(bytes.size() <= uploading_->bytes - upload.size(),
          "the upload is longer than its {} bytes", uploading_->bytes);
  upload += bytes;
  if (uploading_->wants_receipts) {
    outbox_.push_receipt(upload.size());
    wake_connection();
  }
  if (upload.size() == uploading_->bytes) enqueue(*std::exchange(uploading_, std::nullopt));
}

void Session::enqueue(Command command) {
  // Taps and motion were meant for the old world.
  if (command.type == Command::kReset || !command.upload.empty()) input_.forget();
  commands_.push_back(std::move(command));
  wakers_.admission();
}

std::optional<Message> Session::next_message() {
  const std::scoped_lock lock(mutex_);
  std::optional<Message> message = outbox_.pop();
  if (message) metrics_.sent_bytes += message->bytes.size();
  return message;
}

void Session::leave() {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(has_left_, true)) return;
  wakers_.connection = nullptr;
  wakers_.admission();
}

bool Session::is_over() const {
  const std::scoped_lock lock(mutex_);
  return has_left_ || outbox_.is_closed();
}

void Session::tell_progress(Message message) {
  const std::scoped_lock lock(mutex_);
  if (outbox_.size() > 1) return;  // A later one will say more.
  outbox_.push(std::move(message));
  wake_connection();
}

void Session::welcome(const Offer& offer) {
  const std::scoped_lock lock(mutex_);
  offer_ = offer;
  outbox_.push(ready_message(offer));
  wake_connection();
}

bool Session::is_welcomed() const {
  const std::scoped_lock lock(mutex_);
  return offer_.has_value();
}

std::optional<Command> Session::next_command() {
  const std::scoped_lock lock(mutex_);
  if (commands_.empty()) return std::nullopt;
  Command command = std::move(commands_.front());
  commands_.pop_front();
  return command;
}

void Session::finish_transfer(std::vector<std::byte> state) {
  const std::scoped_lock lock(mutex_);
  is_transferring_ = false;
  if (!state.empty()) outbox_.push_state(std::move(state));
  wake_connection();
}

Input Session::take_input() {
  const std::scoped_lock lock(mutex_);
  return input_.take(offer_.value().max_mouse());
}

bool Session::keeps_up() const {
  const std::scoped_lock lock(mutex_);
  return outbox_.unacknowledged_steps() < kMaxUnacknowledgedSteps;
}

void Session::send(Message message) {
  const std::scoped_lock lock(mutex_);
  outbox_.push(std::move(message));
  wake_connection();
}

Outbox::Place Session::send_step(uint32_t step, Message message) {
  const std::scoped_lock lock(mutex_);
  return outbox_.push_step(step, std::move(message));  // It leaves with the first frame.
}

void Session::send_frame(Outbox::Place place, Message message) {
  const std::scoped_lock lock(mutex_);
  outbox_.fill(place, std::move(message));
  wake_connection();
}

void Session::refuse(Refusal refusal, std::string_view text) {
  const std::scoped_lock lock(mutex_);
  push_refusal(refusal, text);
}

void Session::push_refusal(Refusal refusal, std::string_view text) {
  if (outbox_.is_closed()) return;
  ++metrics_.refusals.at(static_cast<size_t>(refusal));
  if (const std::optional<uint16_t> status = closing_status(refusal)) {
    outbox_.close(error_message(refusal, text),
                  {Message::kClose, std::string(name_of(refusal)), *status});
    wakers_.admission();
  } else {
    outbox_.push(error_message(refusal, text));
  }
  wake_connection();
}

void Session::wake_connection() {
  if (outbox_.size() > kMaxWaitingMessages) {
    return push_refusal(Refusal::kNotReading,
                        fmt::format("{} messages were waiting to be read", kMaxWaitingMessages));
  }
  if (wakers_.connection) wakers_.connection();
}

}  // namespace quark::server
