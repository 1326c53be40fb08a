#include "models/synthetic_checkpoint.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <string_view>
#include <utility>

#include "core/check.h"
#include "core/half.h"
#include "core/parallel.h"
#include "models/host_math.h"
#include "models/waypoint/layout.h"

namespace quark {
namespace {

uint32_t crc32(std::string_view text) {
  uint32_t crc = ~0U;
  for (const char c : text) {
    crc ^= static_cast<uint8_t>(c);
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) * 0xEDB88320);
  }
  return ~crc;
}

/// MurmurHash3's finaliser.
constexpr uint32_t mix(uint32_t x) {
  x = (x ^ (x >> 16)) * 0x85EBCA6B;
  x = (x ^ (x >> 13)) * 0xC2B2AE35;
  return x ^ (x >> 16);
}

struct Distribution {
  float amplitude = 1;
  float mean = 0;
};

void fill_bf16(std::span<uint16_t> out, const std::string& name, uint64_t seed,
               Distribution distribution) {
  constexpr int64_t kTask = int64_t{1} << 16;
  constexpr uint32_t kRun = 256;  // Compilers vectorise a loop of fixed length most readily.
  const uint32_t key = crc32(fmt::format("{}:{}", seed, name));
  parallel_for(ceil_div(std::ssize(out), kTask), [=](int64_t task) {
    const int64_t end = std::min<int64_t>(std::ssize(out), (task + 1) * kTask);
    for (int64_t first = task * kTask; first < end; first += kRun) {
      std::array<uint16_t, kRun> run;
      for (uint32_t i = 0; i < kRun; ++i) {
        const auto bits =
            static_cast<int32_t>(mix(mix(static_cast<uint32_t>(first) + i) ^ key) >> 8);
        const float uniform = static_cast<float>(bits) * 0x1p-23F - 1;
        run[i] = to_bf16(uniform * distribution.amplitude + distribution.mean);
      }
      std::copy_n(run.begin(), std::min<int64_t>(kRun, end - first), &out[first]);
    }
  });
}

Distribution distribution_of(const std::string& name, const Shape& shape) {
  if (shape.empty()) return {};
  // The last layer is quiet and grey, so that few pixels are clamped.
  const bool makes_pixels = name.starts_with("decoder.22.");
  if (shape.size() == 1) return {0.25F, makes_pixels ? 0.5F : 0};
  int64_t fan_in = name == "unpatchify.weight" ? shape[0] : element_count(shape) / shape[0];
  if (name.find(".expert_") != std::string::npos) fan_in = shape.back();
  return {
      static_cast<float>((makes_pixels ? 0.25 : 1) * std::sqrt(3 / static_cast<double>(fan_in)))};
}

/// Published checkpoints repeat cond_proj in every block, and bias_in in both of a block's heads.
std::string original_of(std::string name) {
  constexpr std::string_view kCopy = "attn_cond_head.bias_in";
  if (name.find(".cond_proj.") != std::string::npos) {
    const size_t number_end = name.find('.', name.find_first_of("0123456789"));
    return waypoint::in_block(0, name.substr(number_end + 1));
  }
  if (name.ends_with(kCopy)) {
    name.replace(name.size() - kCopy.size(), kCopy.size(), "mlp_cond_head.bias_in");
  }
  return name;
}

void rescale(std::span<uint16_t> values, const io::TensorSpec& tensor, const Rescale& rule) {
  require(rule.axis >= 0 && rule.axis < std::ssize(tensor.shape),
          "cannot rescale axis {} of '{}', which has the shape {}", rule.axis, tensor.name,
          to_string(tensor.shape));
  const int64_t stride = contiguous_strides(tensor.shape)[rule.axis];
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    if (i / stride % tensor.shape[rule.axis] % rule.every == 0) {
      values[i] = to_bf16(from_bf16(values[i]) * rule.factor);
    }
  }
}

}  // namespace

SyntheticCheckpoint::SyntheticCheckpoint(std::map<std::string, Shape> shapes, uint64_t seed,
                                         std::vector<Rescale> rules)
    : shapes_(std::move(shapes)), seed_(seed), rules_(std::move(rules)) {}

std::vector<std::string> SyntheticCheckpoint::names() const {
  std::vector<std::string> all;
  for (const auto& [name, shape] : shapes_) all.push_back(name);
  return all;
}

std::optional<io::TensorSpec> SyntheticCheckpoint::find(const std::string& name) const {
  const auto found = shapes_.find(name);
  if (found == shapes_.end()) return std::nullopt;
  return io::TensorSpec{name, DType::kBf16, found->second};
}

Tensor SyntheticCheckpoint::read(const std::string& name) const {
  const io::TensorSpec wanted = spec(name);
  Tensor tensor = Tensor::empty(host_device(), wanted.dtype, wanted.shape);
  const std::span<uint16_t> values(tensor.data<uint16_t>(), tensor.element_count());
  fill_bf16(values, original_of(name), seed_, distribution_of(name, wanted.shape));
  for (const Rescale& rule : rules_) {
    if (name.ends_with(rule.suffix)) rescale(values, wanted, rule);
  }
  return tensor;
}

std::vector<io::TensorSpec> SyntheticCheckpoint::specs() const {
  std::vector<io::TensorSpec> all;
  all.reserve(shapes_.size());
  for (const auto& [name, shape] : shapes_) all.push_back(spec(name));
  return all;
}

std::string SyntheticCheckpoint::identity() const {
  std::string text = fmt::format("synthetic {}\n", seed_);
  for (const Rescale& rule : rules_) {
    text += fmt::format("{} {} {} {:.9g}\n", rule.suffix, rule.axis, rule.every, rule.factor);
  }
  return text;
}

std::vector<float> synthetic_values(const std::string& name, uint64_t seed, int64_t count,
                                    float amplitude) {
  std::vector<uint16_t> bits(count);
  fill_bf16(bits, name, seed, {.amplitude = amplitude});
  std::vector<float> values(count);
  std::ranges::transform(bits, values.begin(), from_bf16);
  return values;
}

SyntheticCheckpoint synthetic_transformer(const io::Config& config, uint64_t seed,
                                          const std::vector<Rescale>& rules) {
  // The loader falls back on block 0's cond_proj, so the copies, a third of all, need not be made.
  std::map<std::string, Shape> shapes = waypoint::published_shapes(config);
  std::erase_if(shapes, [&](const auto& item) {
    const std::string& name = item.first;
    const std::string original = original_of(name);
    const auto differs = [&](const Rescale& rule) {
      return name.ends_with(rule.suffix) != original.ends_with(rule.suffix);
    };
    return name.find(".cond_proj.") != std::string::npos && name != original &&
           std::ranges::none_of(rules, differs);
  });
  return {std::move(shapes), seed, rules};
}

}  // namespace quark
