// Reading the values of a YAML config. Only config.cpp includes it.
#pragma once

#include <algorithm>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <string_view>
#include <utility>

#include "core/check.h"
#include "io/yaml.h"

namespace quark::io {

/// A document's top-level keys, with defaults filled in and `${key}` followed. Values are looked at
/// only when asked for, so that an unknown key may hold anything.
class Keys {
 public:
  Keys(const std::string& yaml, std::string origin, const char* defaults,
       const std::string& overrides)
      : origin_(std::move(origin)) {
    values_ = entries_of(yaml);
    if (!overrides.empty()) origin_ += " with its overrides";
    for (const auto& [key, node] : entries_of(overrides)) {
      values_.erase(key);
      values_.emplace(key, node);
    }
    // Ignored as an unknown key, it would quietly leave the merged keys at their defaults.
    if (values_.contains("<<")) refuse("merging with '<<' is not supported: write the keys out");
    for (const auto& item : YAML::Load(defaults)) {
      if (!values_.contains(item.first.Scalar())) values_.emplace(item.first.Scalar(), item.second);
    }
  }

  bool is_null(const std::string& key) const { return value(key).IsNull(); }

  std::string text(const std::string& key) const {
    const YAML::Node node = value(key);
    if (!node.IsScalar()) expected(key, "text", node);
    return node.Scalar();
  }

  bool flag(const std::string& key) const {
    bool result = false;
    if (!YAML::convert<bool>::decode(value(key), result))
      expected(key, "true or false", value(key));
    return result;
  }

  double positive(const std::string& key) const {
    const double result = number(key, value(key));
    if (result <= 0) expected(key, "above zero", value(key));
    return result;
  }

  int64_t whole(const std::string& key, int64_t least, int64_t most) const {
    return whole(key, value(key), least, most);
  }

  std::pair<int64_t, int64_t> pair(const std::string& key, int64_t least, int64_t most) const {
    const std::vector<YAML::Node> items = list(key);
    if (items.size() != 2) expected(key, "a list of two numbers", value(key));
    return {whole(key, items[0], least, most), whole(key, items[1], least, most)};
  }

  std::vector<float> numbers(const std::string& key) const {
    std::vector<float> result;
    for (const YAML::Node& item : list(key))
      result.push_back(static_cast<float>(number(key, item)));
    return result;
  }

  std::vector<std::string> texts(const std::string& key) const {
    std::vector<std::string> result;
    for (const YAML::Node& item : list(key)) {
      if (!item.IsScalar() || item.Scalar().empty()) expected(key, "a list of names", item);
      result.push_back(item.Scalar());
    }
    return result;
  }

  [[noreturn]] void refuse(const std::string& cause) const { fail("{}: {}", origin_, cause); }

  [[noreturn]] void unsupported(const std::string& key, std::string_view what) const {
    refuse(fmt::format("{} is {}, but quark runs only {}", key, describe(value(key)), what));
  }

  std::string json() const {
    nlohmann::json all = nlohmann::json::object();
    for (const auto& [key, node] : values_) {
      int nodes_left = std::max<int>(1, kMaxNodes / values_.size());
      all.emplace(key, to_json(node, 0, nodes_left));
    }
    return all.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  }

 private:
  static constexpr int kMaxReferences = 16;
  static constexpr int kMaxNodes = 100000;
  static constexpr int kBytesPerNode = 64;

  using Entries = std::multimap<std::string, YAML::Node>;

  static std::string one_line(std::string text) {
    constexpr size_t kMaxLength = 60;
    if (text.size() > kMaxLength) text = text.substr(0, kMaxLength) + "...";
    std::ranges::replace_if(text, [](unsigned char c) { return c < ' ' || c > '~'; }, '?');
    return text;
  }

  static std::string describe(const YAML::Node& value) {
    if (value.IsScalar()) return "'" + one_line(value.Scalar()) + "'";
    if (value.IsSequence()) return fmt::format("a list of {}", value.size());
    return value.IsMap() ? "a mapping" : "empty";
  }

  /// The key of "${key}", or else nothing.
  static std::string_view reference_in(std::string_view text) {
    return text.starts_with("${") && text.ends_with('}') ? text.substr(2, text.size() - 3) : "";
  }

  static nlohmann::json scalar_json(const YAML::Node& node) {
    const bool is_quoted = node.Tag() == "!";
    if (is_quoted) return node.Scalar();
    if (int64_t whole = 0; YAML::convert<int64_t>::decode(node, whole)) return whole;
    if (double number = 0; YAML::convert<double>::decode(node, number)) return number;
    if (bool flag = false; YAML::convert<bool>::decode(node, flag)) return flag;
    return node.Scalar();
  }

  Entries entries_of(const std::string& yaml) const {
    Entries entries;
    for (const YAML::Node& document : parse(yaml)) {
      if (document.IsNull()) continue;
      if (!document.IsMap()) refuse("it must hold lines of the form 'key: value'");
      for (const auto& item : document) entries.emplace(item.first.Scalar(), item.second);
    }
    return entries;
  }

  /// Aliases can make a small document endless, so what lies beyond the limits becomes null.
  nlohmann::json to_json(const YAML::Node& node, int depth, int& nodes_left) const {
    if (depth > 0) nodes_left -= 1 + static_cast<int>(node.Scalar().size() / kBytesPerNode);
    if (depth > kMaxReferences || nodes_left < 0) return nullptr;
    if (node.IsScalar()) {
      const auto named = values_.find(std::string(reference_in(node.Scalar())));
      const bool refers = named != values_.end() && !named->first.empty();
      return refers ? to_json(named->second, depth + 1, nodes_left) : scalar_json(node);
    }
    nlohmann::json result;
    if (node.IsSequence()) result = nlohmann::json::array();
    if (node.IsMap()) result = nlohmann::json::object();
    for (const auto& item : node) {
      if (nodes_left < 0) break;
      if (node.IsMap()) {
        result.emplace(item.first.Scalar(), to_json(item.second, depth + 1, nodes_left));
      } else {
        result.push_back(to_json(item, depth + 1, nodes_left));
      }
    }
    return result;
  }

  std::vector<YAML::Node> parse(const std::string& yaml) const {
    try {
      return parse_yaml(yaml);
    } catch (const YAML::Exception& error) {
      refuse(
          fmt::format("line {} is not valid YAML: {}", error.mark.line + 1, one_line(error.msg)));
    }
  }

  YAML::Node value(const std::string& key, int depth = 0) const {
    const size_t count = values_.count(key);
    if (count == 0) refuse(fmt::format("the key '{}' is missing", one_line(key)));
    if (count > 1) refuse(fmt::format("the key '{}' is given {} times", one_line(key), count));
    if (depth > kMaxReferences) refuse(fmt::format("the key '{}' refers to itself", one_line(key)));
    return resolve(values_.find(key)->second, depth);
  }

  YAML::Node resolve(const YAML::Node& node, int depth) const {
    if (!node.IsScalar() || reference_in(node.Scalar()).empty()) return node;
    return value(std::string(reference_in(node.Scalar())), depth + 1);
  }

  std::vector<YAML::Node> list(const std::string& key) const {
    const YAML::Node node = value(key);
    if (!node.IsSequence()) expected(key, "a list", node);
    std::vector<YAML::Node> items;
    for (const YAML::Node& item : node) items.push_back(resolve(item, 0));
    return items;
  }

  double number(const std::string& key, const YAML::Node& node) const {
    double result = 0;
    if (!YAML::convert<double>::decode(node, result) || !std::isfinite(result)) {
      expected(key, "a number", node);
    }
    return result;
  }

  int64_t whole(const std::string& key, const YAML::Node& node, int64_t least, int64_t most) const {
    const double result = number(key, node);
    if (result != std::floor(result) || result < static_cast<double>(least) ||
        result > static_cast<double>(most)) {
      expected(key, fmt::format("a whole number from {} to {}", least, most), node);
    }
    return static_cast<int64_t>(result);
  }

  [[noreturn]] void expected(const std::string& key, std::string_view what,
                             const YAML::Node& got) const {
    refuse(fmt::format("{} must be {}, but is {}", key, what, describe(got)));
  }

  std::string origin_;
  Entries values_;
};

}  // namespace quark::io
