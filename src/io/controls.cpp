#include "io/controls.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <sstream>
#include <string>

#include "core/check.h"
#include "core/utf8.h"
#include "io/json.h"
#include "io/key_codes.h"
#include "io/text.h"
#include "platform/files.h"

namespace quark::io {
namespace {

using Json = nlohmann::json;
using Event = Json::parse_event_t;

constexpr size_t kMaxScriptBytes = size_t{128} << 20;
constexpr int kMaxValuesInAnAction = 1024;
constexpr size_t kMaxQuoted = 40;

std::string quote(const Json& value) {
  const std::string text = value.dump(-1, ' ', /*ensure_ascii=*/true);
  return text.size() <= kMaxQuoted ? text : text.substr(0, kMaxQuoted) + "...";
}

/// 2.0 counts, since many programs write every number so.
std::optional<int> whole_number(const Json& value, int least, int most) {
  if (!value.is_number()) return std::nullopt;
  const auto number = value.get<double>();
  if (number < least || number > most || number != std::trunc(number)) return std::nullopt;
  return static_cast<int>(number);
}

/// Follows the parser's events, since a parsed document no longer knows its lines.
class ScriptReader {
 public:
  ScriptReader(std::string_view script, std::string_view origin)
      : stream_(decode_text(script)), origin_(origin) {}

  Script read() {
    require(stream_.view().find_first_not_of(" \t\r\n") != std::string_view::npos,
            "{} is empty: a script is a JSON list of actions", origin_);
    const auto follow = [this](int depth, Event event, Json& parsed) {
      return depth < action_depth_ ? on_outer(depth, event, parsed)
                                   : on_action(depth - action_depth_, event, parsed);
    };
    try {
      const Json rest = Json::parse(stream_, follow, true, /*ignore_comments=*/true);
      require(rest.is_array() || rest.contains("actions"), "{} has no \"actions\" list", origin_);
    } catch (const Json::exception& error) {
      refuse(position(), fmt::format("not valid JSON near `{}`: {}", excerpt(), cause_of(error)));
    }
    return std::move(script_);
  }

 private:
  /// What surrounds the actions: a list, or an object that holds one.
  bool on_outer(int depth, Event event, const Json& parsed) {
    if (event == Event::object_end || event == Event::array_end) return true;
    if (depth == 0) {
      if (event == Event::value) refuse(position(), "a script must be a list of actions");
      action_depth_ = event == Event::array_start ? 1 : 2;
    } else if (event == Event::key) {
      outer_field_ = parsed.get<std::string>();
      if (outer_field_ != "actions" && outer_field_ != "schema_version") {
        refuse(position(), "unknown field " + quote(parsed) +
                               ": a script has \"schema_version\" and a list of \"actions\"");
      }
      note_field(outer_fields_, parsed);
    } else if (outer_field_ == "actions") {
      if (event != Event::array_start) refuse(position(), "\"actions\" must be a list");
    } else if (event != Event::value || parsed != 1) {
      refuse(position(), "\"schema_version\" must be the number 1: this quark reads no other");
    }
    return true;
  }

  bool on_action(int depth, Event event, const Json& parsed) {
    if (depth == 0 && event == Event::object_end) {
      add(parsed);
      in_action_ = false;
      return false;  // The parser need not keep it.
    }
    if (depth == 0) {
      ++action_count_;
      in_action_ = true;
      fields_.clear();
      value_count_ = 0;
      if (event != Event::object_start) {
        refuse(position(), R"(it must be an object, such as {"buttons": ["W"]})");
      }
    }
    if (depth == 1 && event == Event::key) note_field(fields_, parsed);
    if (depth > 2) refuse(position(), "its values are nested too deeply");
    if (++value_count_ > kMaxValuesInAnAction) refuse(position(), "it has too many values");
    return true;
  }

  void add(const Json& action) {
    Control control;
    int repeat = 1;
    for (const auto& item : action.items()) {
      const std::string& field = item.key();
      if (field == "buttons") {
        control.buttons = buttons(item.value());
      } else if (field == "mouse_dx") {
        control.mouse_dx = velocity(field, item.value());
      } else if (field == "mouse_dy") {
        control.mouse_dy = velocity(field, item.value());
      } else if (field == "scroll_wheel") {
        control.scroll_wheel = count(field, item.value(), -1, 1);
      } else if (field == "repeat") {
        repeat = count(field, item.value(), 0, kMaxScriptSteps);
      } else {
        refuse(fields_.at(field),
               "unknown field " + quote(field) +
                   ": an action has buttons, mouse_dx, mouse_dy, scroll_wheel and repeat");
      }
    }
    if (script_.steps() + repeat > kMaxScriptSteps) {
      refuse(position(), fmt::format("the script passes the limit of {} steps", kMaxScriptSteps));
    }
    script_.append(std::move(control), repeat);
  }

  std::set<int> buttons(const Json& list) const {
    if (!list.is_array()) refuse_value("buttons", list, R"(a list, such as ["W", "Shift"])");
    std::set<int> codes;
    for (const Json& button : list) {
      const std::optional<int> code = button.is_string() ? key_code(button.get<std::string>())
                                                         : whole_number(button, 0, kMaxKeyCode);
      if (!code) {
        refuse(fields_.at("buttons"),
               fmt::format(R"(unknown key {}: give a name such as "W", "Space" or "MOUSE_LEFT", )"
                           "or a code from 0 to {} without quotes",
                           quote(button), kMaxKeyCode));
      }
      codes.insert(*code);
    }
    return codes;
  }

  float velocity(const std::string& field, const Json& value) const {
    if (!value.is_number() || std::abs(value.get<double>()) > kMaxMouse) {
      refuse_value(field, value, fmt::format("a number from -{0} to {0}", kMaxMouse));
    }
    return value.get<float>();
  }

  int count(const std::string& field, const Json& value, int least, int most) const {
    if (const std::optional<int> number = whole_number(value, least, most)) return *number;
    refuse_value(field, value, fmt::format("a whole number from {} to {}", least, most));
  }

  void note_field(std::map<std::string, size_t>& fields, const Json& name) const {
    if (!fields.emplace(name.get<std::string>(), position()).second) {
      refuse(position(), quote(name) + " is given twice");
    }
  }

  /// Of the last byte that the parser has read.
  size_t position() const {
    return static_cast<size_t>(stream_.rdbuf()->pubseekoff(0, std::ios::cur, std::ios::in)) - 1;
  }

  /// The text around `position`, on one line.
  std::string excerpt() const {
    const size_t first = position() - std::min(position(), kMaxQuoted / 2);
    std::string text;
    for (const unsigned char c : stream_.view().substr(first, kMaxQuoted)) {
      if (c > ' ') {
        text += c <= '~' ? static_cast<char>(c) : '?';
      } else if (!text.empty() && text.back() != ' ') {
        text += ' ';
      }
    }
    return text;
  }

  [[noreturn]] void refuse_value(const std::string& field, const Json& value,
                                 std::string_view wanted) const {
    refuse(fields_.at(field), fmt::format("{} must be {}, but is {}", field, wanted, quote(value)));
  }

  [[noreturn]] void refuse(size_t offset, std::string_view cause) const {
    const auto line = 1 + std::ranges::count(stream_.view().substr(0, offset), '\n');
    const std::string action = in_action_ ? fmt::format("action {}: ", action_count_) : "";
    fail("{}:{}: {}{}", origin_, line, action, cause);
  }

  std::istringstream stream_;
  std::string_view origin_;
  int action_depth_ = 1;
  std::string outer_field_;
  std::map<std::string, size_t> outer_fields_;
  int action_count_ = 0;
  int value_count_ = 0;  // In this action.
  bool in_action_ = false;
  std::map<std::string, size_t> fields_;  // Where each of this action's fields begins.
  Script script_;
};

}  // namespace

void Script::append(Control control, int64_t repeat) {
  if (repeat == 0) return;
  controls_by_end_.emplace(steps() + repeat, std::move(control));
}

int64_t Script::steps() const {
  return controls_by_end_.empty() ? 0 : controls_by_end_.rbegin()->first;
}

const Control& Script::at(int64_t step) const {
  static const Control no_input;
  const auto found = controls_by_end_.upper_bound(step);
  return found != controls_by_end_.end() ? found->second : no_input;
}

Script parse_controls(std::string_view script, std::string_view origin) {
  return ScriptReader(script, origin).read();
}

Script read_controls(const std::filesystem::path& path) {
  return parse_controls(platform::read_file(path, kMaxScriptBytes), to_utf8(path));
}

}  // namespace quark::io
