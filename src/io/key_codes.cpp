#include "io/key_codes.h"

#include <string>
#include <utility>

namespace quark::io {
namespace {

constexpr int kF1 = 112;
constexpr int kFunctionKeys = 24;

constexpr std::pair<std::string_view, int> kNamedKeys[] = {
    {"MOUSELEFT", 1},   {"MOUSERIGHT", 2}, {"MOUSEMIDDLE", 4}, {"MOUSEX1", 5},  {"MOUSEX2", 6},
    {"BACKSPACE", 8},   {"TAB", 9},        {"ENTER", 13},      {"RETURN", 13},  {"SHIFT", 16},
    {"CTRL", 17},       {"CONTROL", 17},   {"ALT", 18},        {"ESC", 27},     {"ESCAPE", 27},
    {"SPACE", 32},      {"PAGEUP", 33},    {"PAGEDOWN", 34},   {"END", 35},     {"HOME", 36},
    {"LEFT", 37},       {"ARROWLEFT", 37}, {"UP", 38},         {"ARROWUP", 38}, {"RIGHT", 39},
    {"ARROWRIGHT", 39}, {"DOWN", 40},      {"ARROWDOWN", 40},  {"INSERT", 45},  {"DELETE", 46},
};

bool is_within(char c, char first, char last) { return c >= first && c <= last; }

}  // namespace

std::optional<int> key_code(std::string_view name) {
  std::string key;
  for (const char c : name) {
    if (c == ' ' || c == '-' || c == '_') continue;
    key += is_within(c, 'a', 'z') ? static_cast<char>(c - 'a' + 'A') : c;
  }
  // A letter's or digit's code is its ASCII code.
  if (key.size() == 1 && (is_within(key[0], 'A', 'Z') || is_within(key[0], '0', '9'))) {
    return key[0];
  }
  for (const auto& [known, code] : kNamedKeys) {
    if (key == known) return code;
  }
  for (int number = 1; number <= kFunctionKeys; ++number) {
    if (key == 'F' + std::to_string(number)) return kF1 + number - 1;
  }
  return std::nullopt;
}

}  // namespace quark::io
