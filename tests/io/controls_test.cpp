#include "io/controls.h"

#include "io/key_codes.h"
#include "support/errors.h"

namespace quark::io {
namespace {

using Controls = std::vector<Control>;

Controls parse(std::string_view text) {
  const Script script = parse_controls(text, "s.json");
  Controls controls;
  while (std::ssize(controls) < script.steps()) controls.push_back(script.at(std::ssize(controls)));
  return controls;
}

TEST(Controls, ReadsTheFullForm) {
  EXPECT_EQ(parse(R"({"schema_version": 1, "actions": [
      {"buttons": [87, 1], "mouse_dx": 0.25, "mouse_dy": -1, "scroll_wheel": -1.0}, {}]})"),
            (Controls{{{1, 87}, 0.25F, -1, -1}, {}}));
}

TEST(Controls, ReadsABareListWithNamesAndRepeats) {
  const Control walk{.buttons = {1, 32, 87}};
  EXPECT_EQ(parse(R"([{"buttons": ["w", "Space", "MOUSE_LEFT", "W"], "repeat": 2},
                      {"mouse_dx": 1, "repeat": 0},  // Left out for now.
                      {"scroll_wheel": 1}])"),
            (Controls{walk, walk, {.scroll_wheel = 1}}));
  EXPECT_TRUE(parse("[]").empty());
}

TEST(Controls, KeyNamesAreWindowsCodes) {
  const std::pair<const char*, int> cases[] = {
      {"a", 65},     {"Z", 90},    {"1", 49},  {"shift", 16},     {"Ctrl", 17},       {"tab", 9},
      {"enter", 13}, {"left", 37}, {"up", 38}, {"ArrowDown", 40}, {"mouse right", 2}, {"f12", 123}};
  for (const auto& [name, code] : cases) EXPECT_EQ(key_code(name), code) << name;
  for (const char* name : {"", "87", "F25", "ww", "é"}) EXPECT_FALSE(key_code(name)) << name;
}

TEST(Controls, HowTheFileWasSavedChangesNothing) {
  const std::string script = "[\r\n\t{\"buttons\": [\"W\"]}\r\n]\r\n";
  const Controls expected = {{.buttons = {87}}};
  std::string little = "\xFF\xFE";
  std::string big = "\xFE\xFF";
  for (const char c : script) {
    little += {c, '\0'};
    big += {'\0', c};
  }
  for (const std::string& saved : {script, "\xEF\xBB\xBF" + script, little, big}) {
    EXPECT_EQ(parse(saved), expected);
  }
}

TEST(Controls, ErrorsNameTheLineAndTheAction) {
  EXPECT_REFUSED(parse("[{},\n {\n\"mouse_x\":\n 1\n}]"),
                 "s.json:3: action 2: unknown field \"mouse_x\"");
  EXPECT_REFUSED(parse("{\"actions\": [\n{},\n{},\n{\"buttons\": [\"jump\"]}]}"),
                 "s.json:4: action 3: unknown key \"jump\"");
  EXPECT_REFUSED(parse("[{},\n 7\n]"), "s.json:2: action 2: it must be an object");
  EXPECT_REFUSED(parse("[{},\n{},\n]"),
                 "s.json:3: not valid JSON near `[{}, {}, ]`: unexpected ']'");
}

TEST(Controls, BadValuesAreRefused) {
  const std::pair<const char*, const char*> cases[] = {
      {" \n", "s.json is empty"},
      {"7", "must be a list of actions"},
      {"{}", "has no \"actions\""},
      {R"({"actions": {}})", "\"actions\" must be a list"},
      {R"({"actions": [], "actions": []})", "given twice"},
      {R"({"buttons": [87]})", "unknown field \"buttons\""},
      {R"({"actions": [], "schema_version": 2})", "must be the number 1"},
      {R"([{"buttons": "W"}])", "buttons must be a list"},
      {R"([{"buttons": [256]}])", "unknown key 256"},
      {R"([{"buttons": [-1]}])", "unknown key -1"},
      {R"([{"buttons": [[[87]]]}])", "nested too deeply"},
      {R"([{"mouse_dx": "0.2"}])", "mouse_dx must be a number"},
      {R"([{"mouse_dy": 1e39}])", "mouse_dy must be a number"},
      {R"([{"mouse_dx": -1000001}])", "from -1000000 to 1000000"},
      {R"([{"mouse_dy": 1e999}])", "overflow"},
      {R"([{"mouse_dx": NaN}])", "not valid JSON"},
      {R"([{"mouse_dx": 1, "mouse_dx": 2}])", "given twice"},
      {R"([{"scroll_wheel": 120}])", "from -1 to 1, but is 120"},
      {R"([{"repeat": 1.5}])", "repeat must be a whole number"},
      {R"([{"repeat": -1}])", "repeat must be a whole number"},
      {R"([{"repeat": 1000000}, {}])", "action 2: the script passes the limit"},
      {R"([{"buttons": [87])", "not valid JSON"},
      {"[{}] [{}]", "not valid JSON"},
  };
  for (const std::pair<const char*, const char*>& bad : cases) {
    EXPECT_REFUSED(parse(bad.first), bad.second) << bad.first;
  }
}

}  // namespace
}  // namespace quark::io
