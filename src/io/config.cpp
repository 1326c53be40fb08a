#include "io/config.h"

#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <string_view>
#include <tuple>
#include <utility>

#include "core/check.h"
#include "platform/files.h"

namespace quark::io {
namespace {

constexpr const char* kDefaults = R"(
auto_aspect_ratio: true
ae_uri: null
gated_attn: false
global_attn_offset: 0
inference_fps: ${base_fps}
model_type: waypoint-1
moe: false
n_kv_heads: ${n_heads}
noise_conditioning: wan
patch: [1, 1]
prompt_conditioning: null
rope_impl: ortho
rope_nyquist_frac: 0.8
rope_theta: 10000
taehv_ae: false
temporal_compression: 1
tokens_per_frame: null
value_residual: false
)";

// Far above any model's, and low enough that no product of them overflows.
constexpr int64_t kMaxCount = 1024;
constexpr int64_t kMaxWidth = 65536;
constexpr int64_t kMaxPatch = 16;
constexpr int kMaxReferences = 16;
constexpr int64_t kWidthMultiple = 8;  // What the matrix products and convolutions take.

std::string one_line(std::string text) {
  constexpr size_t kMaxLength = 60;
  if (text.size() > kMaxLength) text = text.substr(0, kMaxLength) + "...";
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' ' || c > '~'; }, '?');
  return text;
}

std::string describe(const YAML::Node& value) {
  if (value.IsScalar()) return "'" + one_line(value.Scalar()) + "'";
  if (value.IsSequence()) return fmt::format("a list of {}", value.size());
  return value.IsMap() ? "a mapping" : "empty";
}

/// A document's top-level keys, with defaults filled in and `${key}` followed. Values are looked at
/// only when asked for, so that an unknown key may hold anything.
class Keys {
 public:
  Keys(const std::string& yaml, std::string origin) : origin_(std::move(origin)) {
    for (const YAML::Node& document : parse(yaml)) {
      if (document.IsNull()) continue;
      if (!document.IsMap()) refuse("it must hold lines of the form 'key: value'");
      for (const auto& item : document) values_.emplace(item.first.Scalar(), item.second);
    }
    // Ignored as an unknown key, it would quietly leave the merged keys at their defaults.
    if (values_.contains("<<")) refuse("merging with '<<' is not supported: write the keys out");
    for (const auto& item : YAML::Load(kDefaults)) {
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

  [[noreturn]] void refuse(const std::string& cause) const { fail("{}: {}", origin_, cause); }

  [[noreturn]] void unsupported(const std::string& key, std::string_view what) const {
    refuse(fmt::format("{} is {}, but quark runs only {}", key, describe(value(key)), what));
  }

 private:
  std::vector<YAML::Node> parse(const std::string& yaml) const {
    try {
      return YAML::LoadAll(yaml);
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
    if (!node.IsScalar()) return node;
    const std::string& text = node.Scalar();
    if (!text.starts_with("${") || !text.ends_with('}')) return node;
    return value(text.substr(2, text.size() - 3), depth + 1);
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
  std::multimap<std::string, YAML::Node> values_;
};

void refuse_unimplemented(const Keys& keys) {
  if (!keys.text("model_type").starts_with("waypoint")) {
    keys.unsupported("model_type", "Waypoint models");
  }
  if (!keys.is_null("prompt_conditioning")) {
    keys.unsupported("prompt_conditioning", "models without prompts");
  }
  if (keys.flag("gated_attn")) keys.unsupported("gated_attn", "ungated attention");
  if (keys.flag("moe")) keys.unsupported("moe", "dense models");
  if (keys.text("rope_impl") != "ortho") keys.unsupported("rope_impl", "'ortho'");
  if (keys.text("noise_conditioning") != "wan") keys.unsupported("noise_conditioning", "'wan'");
}

void read_widths(const Keys& keys, Config& config) {
  config.d_model = keys.whole("d_model", 1, kMaxWidth);
  config.n_layers = keys.whole("n_layers", 1, kMaxCount);
  config.n_heads = keys.whole("n_heads", 1, kMaxCount);
  config.n_kv_heads = keys.whole("n_kv_heads", 1, kMaxCount);
  config.value_residual = keys.flag("value_residual");

  const int64_t head = config.head_size();
  if (config.d_model % config.n_heads != 0 || (head != 32 && head != 64 && head != 128)) {
    keys.refuse(fmt::format("d_model / n_heads must be 32, 64 or 128, but is {} / {}",
                            config.d_model, config.n_heads));
  }
  if (config.n_heads % config.n_kv_heads != 0) {
    keys.refuse(
        fmt::format("n_kv_heads ({}) must divide n_heads ({})", config.n_kv_heads, config.n_heads));
  }
  const double mlp_width = static_cast<double>(config.d_model) * keys.positive("mlp_ratio");
  if (std::fmod(mlp_width, kWidthMultiple) != 0 || mlp_width > 16 * kMaxWidth) {
    keys.refuse(fmt::format("d_model * mlp_ratio must be a multiple of {} up to {}, but is {}",
                            kWidthMultiple, 16 * kMaxWidth, mlp_width));
  }
  config.mlp_width = static_cast<int64_t>(mlp_width);
}

void read_geometry(const Keys& keys, Config& config) {
  config.channels = keys.whole("channels", 1, kMaxCount);
  std::tie(config.patch_height, config.patch_width) = keys.pair("patch", 1, kMaxPatch);
  config.height = keys.whole("height", 1, kMaxCount);
  config.width = keys.whole("width", 1, kMaxCount);
  if (config.channels % kWidthMultiple != 0) {
    keys.refuse(fmt::format("channels must be a multiple of {}, but is {}", kWidthMultiple,
                            config.channels));
  }
  if (!keys.is_null("tokens_per_frame") &&
      keys.whole("tokens_per_frame", 1, kMaxCount * kMaxCount) != config.tokens()) {
    keys.refuse(fmt::format("tokens_per_frame must be height * width, {}, but is {}",
                            config.tokens(), keys.text("tokens_per_frame")));
  }
}

void read_attention(const Keys& keys, Config& config) {
  config.local_window = keys.whole("local_window", 1, kMaxCount);
  config.global_pinned_dilation = keys.whole("global_pinned_dilation", 1, kMaxCount);
  config.global_window = keys.whole("global_window", config.global_pinned_dilation,
                                    config.global_pinned_dilation * kMaxCount);
  config.global_attn_period = keys.whole("global_attn_period", 1, kMaxWidth);
  config.global_attn_offset = keys.whole("global_attn_offset", -kMaxWidth, kMaxWidth);
  config.rope_nyquist_frac = keys.positive("rope_nyquist_frac");
  config.rope_theta = keys.positive("rope_theta");

  const int64_t ticks =
      keys.whole("base_fps", 1, kMaxCount) * keys.whole("temporal_compression", 1, kMaxCount);
  config.inference_fps = keys.whole("inference_fps", 1, kMaxCount);
  if (ticks % config.inference_fps != 0) {
    keys.refuse(fmt::format(
        "base_fps * temporal_compression / inference_fps must be a whole number, but is {} / {}",
        ticks, config.inference_fps));
  }
  config.time_stride = ticks / config.inference_fps;
}

void read_conditioning(const Keys& keys, Config& config) {
  config.n_buttons = keys.whole("n_buttons", 0, kMaxWidth);
  if (!keys.is_null("ctrl_conditioning_period")) {
    config.ctrl_conditioning_period = keys.whole("ctrl_conditioning_period", 1, kMaxWidth);
  }
  const std::vector<float> sigmas = keys.numbers("scheduler_sigmas");
  if (sigmas.size() < 2 || std::ssize(sigmas) > kMaxCount || sigmas.front() > 1 ||
      sigmas.back() < 0 || !std::ranges::is_sorted(sigmas, std::greater())) {
    keys.refuse(
        "scheduler_sigmas must be two or more numbers that fall from at most 1 to at "
        "least 0");
  }
  config.scheduler_sigmas = sigmas;
}

void read_autoencoder(const Keys& keys, Config& config) {
  if (!keys.flag("taehv_ae")) keys.unsupported("taehv_ae", "models with the TAEHV autoencoder");
  if (!keys.is_null("ae_uri")) config.ae_uri = keys.text("ae_uri");
  config.auto_aspect_ratio = keys.flag("auto_aspect_ratio");
}

}  // namespace

Config parse_config(const std::string& yaml, const std::string& origin) {
  const Keys keys(yaml, origin);
  Config config;
  refuse_unimplemented(keys);
  read_widths(keys, config);
  read_geometry(keys, config);
  read_attention(keys, config);
  read_conditioning(keys, config);
  read_autoencoder(keys, config);
  return config;
}

Config read_config(const std::filesystem::path& path) {
  return parse_config(platform::read_file(path, kMaxConfigBytes), path.string());
}

}  // namespace quark::io
