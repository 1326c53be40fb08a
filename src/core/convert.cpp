#include "core/convert.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstring>
#include <limits>

#include "core/check.h"
#include "core/fp8.h"
#include "core/half.h"

namespace quark {
namespace {

constexpr int64_t kChunk = 1024;

template <class Integer>
void widen_integers(const std::byte* from, float* to, int64_t count) {
  std::array<Integer, kChunk> integers;
  std::memcpy(integers.data(), from, count * sizeof(Integer));
  for (int64_t i = 0; i < count; ++i) to[i] = static_cast<float>(integers[i]);
}

template <class Integer>
void narrow_to_integers(const float* from, std::byte* to, int64_t count) {
  using Limits = std::numeric_limits<Integer>;
  std::array<Integer, kChunk> integers;
  for (int64_t i = 0; i < count; ++i) {
    const double value = std::isnan(from[i]) ? 0 : from[i];
    integers[i] = static_cast<Integer>(std::clamp<double>(value, Limits::min(), Limits::max()));
  }
  std::memcpy(to, integers.data(), count * sizeof(Integer));
}

void widen(const std::byte* from, DType type, float* to, int64_t count) {
  if (type == DType::kI32) return widen_integers<int32_t>(from, to, count);
  if (type == DType::kU8) return widen_integers<uint8_t>(from, to, count);
  if (type == DType::kI8) return widen_integers<int8_t>(from, to, count);
  if (type == DType::kF32) {
    std::memcpy(to, from, count * sizeof(float));
    return;
  }
  if (type == DType::kE4m3) {
    for (int64_t i = 0; i < count; ++i) to[i] = from_e4m3(static_cast<uint8_t>(from[i]));
    return;
  }
  std::array<uint16_t, kChunk> halves;
  std::memcpy(halves.data(), from, count * sizeof(uint16_t));
  if (type == DType::kBf16) {
    for (int64_t i = 0; i < count; ++i) to[i] = from_bf16(halves[i]);
  } else {
    for (int64_t i = 0; i < count; ++i) to[i] = from_f16(halves[i]);
  }
}

void narrow(const float* from, std::byte* to, DType type, int64_t count) {
  if (type == DType::kI32) return narrow_to_integers<int32_t>(from, to, count);
  if (type == DType::kU8) return narrow_to_integers<uint8_t>(from, to, count);
  if (type == DType::kI8) return narrow_to_integers<int8_t>(from, to, count);
  if (type == DType::kF32) {
    std::memcpy(to, from, count * sizeof(float));
    return;
  }
  if (type == DType::kE4m3) {
    for (int64_t i = 0; i < count; ++i) to[i] = std::byte{to_e4m3(from[i])};
    return;
  }
  std::array<uint16_t, kChunk> halves;
  if (type == DType::kBf16) {
    for (int64_t i = 0; i < count; ++i) halves[i] = to_bf16(from[i]);
  } else {
    for (int64_t i = 0; i < count; ++i) halves[i] = to_f16(from[i]);
  }
  std::memcpy(to, halves.data(), count * sizeof(uint16_t));
}

/// By way of the sum's lowest bits, so that the loop vectorises.
void round_to_narrow(const float* from, std::byte* to, DType type, int64_t count) {
  if (type != DType::kI8) return narrow(from, to, type, count);
  for (int64_t i = 0; i < count; ++i) {
    constexpr float kRounder = 0x1.8p23F;
    constexpr auto kZero = std::bit_cast<int32_t>(kRounder);
    const auto bits = std::bit_cast<int32_t>(from[i] + kRounder);
    to[i] = static_cast<std::byte>(std::clamp(bits, kZero - 128, kZero + 127));
  }
}

void transcribe(const void* from, DType from_type, void* to, DType to_type, int64_t count,
                decltype(narrow)* finish) {
  if (count == 0) return;
  if (from_type == to_type) {
    std::memcpy(to, from, count * size_of(to_type));
    return;
  }
  std::array<float, kChunk> wide;
  for (int64_t first = 0; first < count; first += kChunk) {
    const int64_t length = std::min(kChunk, count - first);
    widen(static_cast<const std::byte*>(from) + first * size_of(from_type), from_type, wide.data(),
          length);
    finish(wide.data(), static_cast<std::byte*>(to) + first * size_of(to_type), to_type, length);
  }
}

}  // namespace

void convert_elements(const void* from, DType from_type, void* to, DType to_type, int64_t count) {
  const auto is_quantity = [](DType type) { return type == DType::kF32 || is_narrow(type); };
  require(from_type == to_type || (is_quantity(from_type) && is_quantity(to_type)),
          "cannot convert {} to {}", name_of(from_type), name_of(to_type));
  transcribe(from, from_type, to, to_type, count, round_to_narrow);
}

void cast_elements(const void* from, DType from_type, void* to, DType to_type, int64_t count) {
  transcribe(from, from_type, to, to_type, count, narrow);
}

}  // namespace quark
