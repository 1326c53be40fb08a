// The messages of protocol version 1, and its limits. docs/protocol.md describes them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "quark/core/control.h"
#include "quark/engine/executor.h"

namespace quark::server {

inline constexpr int kProtocolVersion = 1;

inline constexpr size_t kMaxTextBytes = 4 << 10;
inline constexpr size_t kMaxChunkBytes = 1 << 20;
inline constexpr size_t kMaxPictureBytes = 32 << 20;
inline constexpr int64_t kMaxPicturePixels = int64_t{1} << 26;
/// Of one step, which then turns a model's view faster than it has learnt to follow.
inline constexpr double kMaxMousePixels = 1000;

struct Input {
  uint32_t id = 0;  // The client's own number for it, by which it measures delay.
  Control control;
};

/// What a client sends as text.
struct Command {
  enum Type : uint8_t {
    kInput,
    kAck,
    kPause,
    kResume,
    kStep,
    kReset,
    kPicture,
    kSave,
    kLoad,
    kCancel,
    kMore
  };

  Type type = kInput;
  Input input;
  uint32_t step = 0;  // That is acknowledged.
  std::optional<uint64_t> seed;
  size_t up_to = SIZE_MAX;  // No chunk of a saved world begins at or past this byte.
  bool wants_receipts = false;
  size_t bytes = 0;    // Of the upload that follows,
  std::string upload;  // and that, once it has come.
};

/// Throws an `InputError` that names what is wrong.
Command parse_command(std::string_view text, int button_count);

/// Why a request was not carried out. The first few also end the connection.
enum class Refusal : uint8_t {
  kFull,
  kBadMessage,
  kTooManyMessages,
  kNotReading,
  kStopping,
  kFailed,
  kNotReady,
  kTooFast,
  kTooLarge,
  kBadFile,
  kNotFinite,
  kLost
};
inline constexpr int kRefusalCount = static_cast<int>(Refusal::kLost) + 1;

std::string_view name_of(Refusal refusal);
/// The WebSocket status to close with, if it ends the connection.
std::optional<uint16_t> closing_status(Refusal refusal);

struct Message {
  enum Kind : uint8_t { kText, kBinary, kClose };

  Kind kind = kText;
  std::string bytes;    // For `kClose`, the reason.
  uint16_t status = 0;  // Likewise.
};

/// What players are told once the model has loaded.
struct Offer {
  ModelInfo model;
  Schedule schedule = Schedule::kThroughput;
  bool is_demo = false;
  bool has_own_picture = false;  // Worlds start from another than the model's.
  size_t max_state_bytes = 0;

  /// These two limits on a step's control lie within a control script's, so that it replays.
  int button_count() const;
  float max_mouse() const;
};

Message hello_message();
Message loading_message(std::string_view task, int64_t done, int64_t total);
Message ready_message(const Offer& offer);
/// `origin` is "picture", "state" or "nothing".
Message world_message(std::string_view origin, uint64_t seed, int64_t frame);
/// `actions` are those of the steps since the last such message, this one's last.
Message step_message(uint32_t step, uint32_t input, double milliseconds,
                     std::span<const Control> actions);
Message upload_message();
Message received_message(size_t bytes);
Message state_message(size_t bytes);
Message error_message(Refusal refusal, std::string_view text);

Message frame_message(uint32_t step, int index, std::string_view jpeg);
Message still_message(std::string_view jpeg);
Message chunk_message(std::span<const std::byte> bytes);

}  // namespace quark::server
