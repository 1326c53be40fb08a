#pragma once

#include <cstdint>
#include <string_view>

namespace quark {

/// How a tensor's elements are stored.
enum class DType : uint8_t { kF32, kF16, kBf16, kI32, kU8, kE4m3, kI8 };

constexpr int size_of(DType dtype) {
  switch (dtype) {
    case DType::kF32:
    case DType::kI32: return 4;
    case DType::kF16:
    case DType::kBf16: return 2;
    case DType::kU8:
    case DType::kI8:
    case DType::kE4m3: return 1;
  }
  return 0;
}

constexpr std::string_view name_of(DType dtype) {
  switch (dtype) {
    case DType::kF32: return "f32";
    case DType::kF16: return "f16";
    case DType::kBf16: return "bf16";
    case DType::kI32: return "i32";
    case DType::kU8: return "u8";
    case DType::kE4m3: return "e4m3";
    case DType::kI8: return "i8";
  }
  return "?";
}

constexpr bool is_half(DType dtype) { return dtype == DType::kF16 || dtype == DType::kBf16; }
constexpr bool is_narrow_float(DType dtype) { return is_half(dtype) || dtype == DType::kE4m3; }
constexpr bool is_float(DType dtype) { return dtype == DType::kF32 || is_narrow_float(dtype); }
/// What tensor cores take.
constexpr bool is_narrow(DType dtype) { return is_narrow_float(dtype) || dtype == DType::kI8; }

}  // namespace quark
