#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "session.h"

namespace quark::server {

/// How every player's world begins, and is sent.
struct WorldOptions {
  std::shared_ptr<const Frames> picture;  // Or a clip, or null.
  std::optional<uint64_t> seed;  // Without one, each episode after the first draws its own.
  int quality = 85;
};

/// A player and their world. Its scheduler's thread has it, but for while a chore is under way.
class PlayerSlot {
 public:
  /// `options.picture` has the model's size.
  PlayerSlot(std::shared_ptr<Session> session, const Executor& executor,
             const WorldOptions& options);

  Session& session() const { return *session_; }
  World& world() { return *world_; }
  bool is_busy() const { return is_busy_; }

  /// Carries out the commands that are quick. If one is slow, it is returned and the slot is busy.
  std::optional<Command> take_commands();
  /// Carries out that command, on another thread.
  void do_chore(const Command& command);

  bool wants_step() const;
  /// If the GPU's failure has left the world half written, this says so to its player, and it takes
  /// no more steps.
  bool tell_if_lost();
  Input begin_step();
  /// Returns the work of encoding the frames, for any thread, or nothing if they are dropped.
  std::function<void()> end_step(const Input& input, const DeviceFrames& frames, double seconds);
  /// Likewise for the last dropped step of a paused world, once its player has room for it.
  std::function<void()> catch_up();

 private:
  struct Step {
    uint32_t input;
    DeviceFrames frames;
    double seconds;
  };

  std::function<void()> report();
  void forget_unreported();
  void leave_old_world();
  void restart(std::optional<uint64_t> seed);
  void load(const Command& command);

  std::shared_ptr<Session> session_;
  Executor executor_;
  WorldOptions options_;
  std::optional<World> world_;
  /// Tells encoders whether their frames are still this world's, and not those of one before.
  std::shared_ptr<std::atomic<bool>> is_current_ = std::make_shared<std::atomic<bool>>(true);
  std::atomic<bool> is_busy_ = false;
  bool is_paused_ = true;
  bool is_lost_ = false;
  std::optional<Input> asked_step_;
  uint32_t steps_ = 0;
  std::vector<Control> unreported_;  // Of steps whose frames were dropped,
  std::optional<Step> unsent_;       // and the last of those.
};

}  // namespace quark::server
