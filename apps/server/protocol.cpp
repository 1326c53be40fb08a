#include "protocol.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "core/check.h"
#include "io/controls.h"
#include "io/key_codes.h"

namespace quark::server {
namespace {

using Json = nlohmann::json;

constexpr auto kCommandNames =
    std::to_array<std::string_view>({"input", "ack", "pause", "resume", "step", "reset", "picture",
                                     "save", "load", "cancel", "more"});

struct RefusalForm {
  std::string_view name;
  std::optional<uint16_t> status;
};

constexpr std::array<RefusalForm, kRefusalCount> kRefusals = {{
    {"full", 1013},
    {"bad_message", 1008},
    {"too_many_messages", 1008},
    {"not_reading", 1008},
    {"stopping", 1001},
    {"failed", 1011},
    {"not_ready"},
    {"too_fast"},
    {"too_large"},
    {"bad_file"},
    {"not_finite"},
    {"lost"},
}};

enum BinaryKind : uint8_t { kFrame = 1, kStill = 2, kChunk = 3 };

/// A message's fields. It remembers which have been asked for, so that a misspelt one is refused.
class Fields {
 public:
  explicit Fields(std::string_view text)
      : object_(Json::parse(text, nullptr, /*allow_exceptions=*/false)) {
    require(object_.is_object(), "a text message must be a JSON object");
  }

  /// Null if it is absent.
  const Json& operator[](const std::string& key) {
    asked_.insert(key);
    return object_[key];
  }

  uint64_t whole(const std::string& key, uint64_t least, uint64_t most) {
    const Json& value = (*this)[key];
    const uint64_t number = value.is_number_unsigned() ? value.get<uint64_t>() : 0;
    require((value.is_null() || value.is_number_unsigned()) && number >= least && number <= most,
            "{} must be a whole number from {} to {}", key, least, most);
    return number;
  }

  bool flag(const std::string& key) {
    const Json& value = (*this)[key];
    require(value.is_null() || value.is_boolean(), "{} must be true or false", key);
    return value == true;
  }

  float clamped(const std::string& key, float most) {
    const Json& value = (*this)[key];
    require(value.is_null() || value.is_number(), "{} must be a number", key);
    return value.is_null()
               ? 0
               : static_cast<float>(std::clamp<double>(value.get<double>(), -most, most));
  }

  void refuse_others() const {
    for (const auto& item : object_.items()) {
      require(asked_.contains(item.key()), "this message has no field \"{:.40}\"", item.key());
    }
  }

 private:
  Json object_;
  std::set<std::string> asked_;
};

Control control_of(Fields& fields, int button_count) {
  const float scroll = fields.clamped("scroll_wheel", 1);
  Control control{.mouse_dx = fields.clamped("mouse_dx", io::kMaxMouse),
                  .mouse_dy = fields.clamped("mouse_dy", io::kMaxMouse),
                  .scroll_wheel = (scroll > 0) - (scroll < 0)};
  const Json& buttons = fields["buttons"];
  require(buttons.is_null() || buttons.is_array(), "buttons must be a list of codes");
  for (const Json& code : buttons) {
    require(code.is_number_unsigned() && code.get<uint64_t>() < static_cast<uint64_t>(button_count),
            "a button's code must be a whole number below {}", button_count);
    control.buttons.insert(code.get<int>());
  }
  return control;
}

/// JavaScript's numbers cannot hold every seed, so text will do.
std::optional<uint64_t> seed_of(Fields& fields) {
  const Json& value = fields["seed"];
  if (value.is_null()) return std::nullopt;
  if (!value.is_string()) return fields.whole("seed", 0, UINT64_MAX);
  const auto& text = value.get_ref<const std::string&>();
  uint64_t seed = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), seed);
  require(error == std::errc() && end == text.data() + text.size(),
          "seed must be a whole number from 0 to {}", UINT64_MAX);
  return seed;
}

Json action_of(const Control& control) {
  Json action = Json::object();
  if (!control.buttons.empty()) action["buttons"] = control.buttons;
  if (control.mouse_dx != 0) action["mouse_dx"] = control.mouse_dx;
  if (control.mouse_dy != 0) action["mouse_dy"] = control.mouse_dy;
  if (control.scroll_wheel != 0) action["scroll_wheel"] = control.scroll_wheel;
  return action;
}

Message text_message(std::string_view type, Json fields = Json::object()) {
  fields["type"] = type;
  // An error may quote a stranger's bytes.
  return {Message::kText, fields.dump(-1, ' ', false, Json::error_handler_t::replace)};
}

Message binary_message(BinaryKind kind, int index, uint32_t step, std::string_view payload) {
  std::string bytes = {static_cast<char>(kind), static_cast<char>(index), 0, 0};
  for (int shift = 0; shift < 32; shift += 8) bytes += static_cast<char>(step >> shift);
  bytes += payload;
  return {Message::kBinary, std::move(bytes)};
}

}  // namespace

Command parse_command(std::string_view text, int button_count) {
  require(text.size() <= kMaxTextBytes, "a text message may have {} bytes, but this has {}",
          kMaxTextBytes, text.size());
  Fields fields(text);
  const Json& type = fields["type"];
  const auto name =
      std::ranges::find(kCommandNames, type.is_string() ? type.get<std::string>() : "");
  require(
      name != kCommandNames.end(),
      "type must be input, ack, pause, resume, step, reset, picture, save, load, cancel or more");

  Command command{.type = static_cast<Command::Type>(name - kCommandNames.begin())};
  switch (command.type) {
    case Command::kInput:
      command.input.id = static_cast<uint32_t>(fields.whole("id", 0, UINT32_MAX));
      command.input.control = control_of(fields, button_count);
      break;
    case Command::kAck:
      command.step = static_cast<uint32_t>(fields.whole("step", 1, UINT32_MAX));
      break;
    case Command::kReset: command.seed = seed_of(fields); break;
    case Command::kPicture:
    case Command::kLoad:
      command.bytes = fields.whole("bytes", 1, SIZE_MAX);
      command.seed = seed_of(fields);
      command.wants_receipts = fields.flag("receipts");
      break;
    case Command::kSave:
    case Command::kMore:
      if (!fields["up_to"].is_null()) command.up_to = fields.whole("up_to", 0, SIZE_MAX);
      break;
    default: break;
  }
  fields.refuse_others();
  return command;
}

std::string_view name_of(Refusal refusal) {
  return kRefusals.at(static_cast<size_t>(refusal)).name;
}

std::optional<uint16_t> closing_status(Refusal refusal) {
  return kRefusals.at(static_cast<size_t>(refusal)).status;
}

int Offer::button_count() const { return std::min(model.button_count, io::kMaxKeyCode + 1); }

float Offer::max_mouse() const {
  return std::min(static_cast<float>(kMaxMousePixels * model.mouse_scale), io::kMaxMouse);
}

Message hello_message() { return text_message("hello", {{"protocol", kProtocolVersion}}); }

Message loading_message(std::string_view task, int64_t done, int64_t total) {
  return text_message("loading", {{"task", task}, {"done", done}, {"total", total}});
}

Message ready_message(const Offer& offer) {
  const ModelInfo& model = offer.model;
  return text_message(
      "ready", {{"width", model.frame_width},
                {"height", model.frame_height},
                {"fps", model.frames_per_second},
                {"frames_per_step", kFramesPerStep},
                {"button_count", offer.button_count()},
                {"mouse_scale", model.mouse_scale},
                {"max_mouse", offer.max_mouse()},
                {"device", model.device_name},
                {"quant", model.quant},
                {"schedule", offer.schedule == Schedule::kLatency ? "latency" : "throughput"},
                {"demo", offer.is_demo},
                {"own_picture", offer.has_own_picture},
                {"max_chunk_bytes", kMaxChunkBytes},
                {"max_picture_bytes", kMaxPictureBytes},
                {"max_state_bytes", offer.max_state_bytes}});
}

Message world_message(std::string_view origin, uint64_t seed, int64_t frame) {
  return text_message("world",
                      {{"origin", origin}, {"seed", std::to_string(seed)}, {"frame", frame}});
}

Message step_message(uint32_t step, uint32_t input, double milliseconds,
                     std::span<const Control> actions) {
  Json list = Json::array();
  for (const Control& control : actions) list.push_back(action_of(control));
  return text_message("step", {{"step", step},
                               {"input", input},
                               {"ms", std::round(100 * milliseconds) / 100},
                               {"actions", list}});
}

Message upload_message() { return text_message("upload"); }

Message received_message(size_t bytes) { return text_message("received", {{"bytes", bytes}}); }

Message state_message(size_t bytes) { return text_message("state", {{"bytes", bytes}}); }

Message error_message(Refusal refusal, std::string_view text) {
  return text_message("error", {{"code", name_of(refusal)}, {"message", text}});
}

Message frame_message(uint32_t step, int index, std::string_view jpeg) {
  return binary_message(kFrame, index, step, jpeg);
}

Message still_message(std::string_view jpeg) { return binary_message(kStill, 0, 0, jpeg); }

Message chunk_message(std::span<const std::byte> bytes) {
  return binary_message(kChunk, 0, 0, {reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

}  // namespace quark::server
