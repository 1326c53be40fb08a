#include "player_slot.h"

#include <algorithm>
#include <exception>
#include <utility>

#include "core/seed.h"
#include "io/image.h"
#include "platform/console.h"
#include "quark/core/error.h"

namespace quark::server {
namespace {

/// Ten seconds of play. After that the world waits for its player.
constexpr size_t kMaxDroppedSteps = 150;

void send_frames(Session& session, const DeviceFrames& made, uint32_t step, Outbox::Place first,
                 int quality, const std::shared_ptr<std::atomic<bool>>& is_current) {
  thread_local Frames frames;
  try {
    frames = {made.count(), made.height(), made.width(), std::move(frames.rgb)};
    frames.rgb.resize(made.bytes());
    try {
      made.download(frames.rgb);
    } catch (const NonFiniteError& error) {
      std::ranges::fill(frames.rgb, 0);  // The step has promised its frames.
      if (*is_current) session.refuse(Refusal::kNotFinite, error.what());
    }
    for (int index = 0; index < frames.count; ++index) {
      session.send_frame(first + index,
                         frame_message(step, index, io::encode_jpeg(frames, index, quality)));
    }
  } catch (const std::exception& error) {
    session.refuse(Refusal::kFailed, error.what());
  }
}

}  // namespace

PlayerSlot::PlayerSlot(std::shared_ptr<Session> session, const Executor& executor,
                       const WorldOptions& options)
    : session_(std::move(session)), executor_(executor), options_(options) {}

std::optional<Command> PlayerSlot::take_commands() {
  while (!is_busy_ && !asked_step_) {
    std::optional<Command> command =
        world_ ? session_->next_command() : Command{.type = Command::kReset};
    if (!command) break;
    if (command->type == Command::kPause || command->type == Command::kResume) {
      is_paused_ = command->type == Command::kPause;
    } else if (command->type == Command::kStep) {
      asked_step_ = command->input;
    } else {
      is_busy_ = true;
      return command;
    }
  }
  return std::nullopt;
}

void PlayerSlot::do_chore(const Command& command) {
  const ModelInfo& model = executor_.model().info();
  try {
    if (command.type == Command::kSave) {
      session_->finish_transfer(world_->get_state());
    } else if (command.type == Command::kLoad) {
      load(command);
    } else {
      if (command.type == Command::kPicture) {
        const Frames picture = io::decode_image(command.upload, "the picture", kMaxPicturePixels);
        options_.picture =
            std::make_shared<Frames>(io::fit_image(picture, model.frame_height, model.frame_width));
        session_->finish_transfer();
      }
      restart(command.seed);
    }
  } catch (const InputError& error) {
    session_->finish_transfer();
    session_->refuse(world_ ? Refusal::kBadFile : Refusal::kFailed, error.what());
  } catch (const NonFiniteError& error) {
    session_->finish_transfer();
    session_->refuse(Refusal::kNotFinite, error.what());
  } catch (const DeviceError& error) {
    if (command.type == Command::kSave || command.type == Command::kLoad)
      session_->finish_transfer();
    if (!tell_if_lost()) session_->refuse(Refusal::kFailed, error.what());
  } catch (const std::exception& error) {
    session_->refuse(Refusal::kFailed, error.what());
  }
  is_busy_ = false;
}

void PlayerSlot::restart(std::optional<uint64_t> seed) {
  if (seed) options_.seed = seed;
  const uint64_t chosen = options_.seed.value_or(world_ ? draw_seed() : 0);
  if (!world_) world_ = executor_.create_world();
  world_->reset(chosen);
  leave_old_world();
  const Frames* picture = options_.picture.get();
  const Frames shown = picture ? executor_.append_frame(*world_, *picture) : Frames();
  session_->send(world_message(picture ? "picture" : "nothing", chosen, world_->frame()));
  if (picture)
    session_->send(still_message(io::encode_jpeg(shown, shown.count - 1, options_.quality)));
}

void PlayerSlot::load(const Command& command) {
  world_->load_state(std::as_bytes(std::span(command.upload)));
  if (command.seed) world_->reseed(*command.seed);
  leave_old_world();
  session_->finish_transfer();
  session_->send(world_message("state", world_->seed(), world_->frame()));
}

bool PlayerSlot::wants_step() const {
  if (is_busy_ || !world_) return false;
  if (asked_step_) return session_->keeps_up();  // Its frames are never dropped.
  return !is_paused_ && !is_lost_ &&
         (unreported_.size() < kMaxDroppedSteps || session_->keeps_up());
}

bool PlayerSlot::tell_if_lost() {
  const std::string why = world_ ? world_->why_lost() : "";
  if (why.empty()) return false;
  // The remedies are for whoever runs the server.
  if (!std::exchange(is_lost_, true)) platform::write_text(stderr, "quark: note: " + why + '\n');
  asked_step_.reset();
  session_->refuse(Refusal::kLost, why);
  return true;
}

Input PlayerSlot::begin_step() {
  return asked_step_ ? *std::exchange(asked_step_, std::nullopt) : session_->take_input();
}

std::function<void()> PlayerSlot::end_step(const Input& input, const DeviceFrames& frames,
                                           double seconds) {
  ++steps_;
  unreported_.push_back(input.control);
  unsent_ = {input.id, frames, seconds};
  return report();
}

std::function<void()> PlayerSlot::catch_up() {
  return !is_busy_ && is_paused_ && !asked_step_ ? report() : nullptr;
}

std::function<void()> PlayerSlot::report() {
  if (!unsent_ || !session_->keeps_up()) return nullptr;
  const Step last = *unsent_;
  const Outbox::Place first = session_->send_step(
      steps_, step_message(steps_, last.input, 1e3 * last.seconds, unreported_));
  forget_unreported();
  return [session = session_, frames = last.frames, step = steps_, first,
          quality = options_.quality, is_current = is_current_] {
    send_frames(*session, frames, step, first, quality, is_current);
  };
}

void PlayerSlot::leave_old_world() {
  is_lost_ = false;
  forget_unreported();
  *std::exchange(is_current_, std::make_shared<std::atomic<bool>>(true)) = false;
}

void PlayerSlot::forget_unreported() {
  unreported_.clear();
  unsent_.reset();
}

}  // namespace quark::server
