#include "ops/host/panels.h"

#include <algorithm>
#include <cstring>

#include "core/fp8.h"
#include "core/half.h"
#include "quark/core/shape.h"

namespace quark::ops::host {
namespace {

constexpr int64_t kCacheLine = 64;

/// Spreads `count` elements down one column of a panel.
template <class Stored, class Widen>
void set_column(Rows<float> column, const std::byte* from, int64_t count, Widen widen) {
#pragma GCC unroll 8
  for (int64_t k = 0; k < count; ++k) {
    Stored stored;
    std::memcpy(&stored, from + k * sizeof(Stored), sizeof(Stored));
    *column[k] = widen(stored);
  }
}

void set_column(Rows<float> column, const std::byte* from, DType dtype, int64_t count) {
  if (dtype == DType::kBf16) {
    set_column<uint16_t>(column, from, count, [](uint16_t bits) { return from_bf16(bits); });
  } else if (dtype == DType::kF16) {
    set_column<uint16_t>(column, from, count, [](uint16_t bits) { return from_f16(bits); });
  } else if (dtype == DType::kE4m3) {
    set_column<uint8_t>(column, from, count, [](uint8_t bits) { return from_e4m3(bits); });
  } else {
    set_column<float>(column, from, count, [](float value) { return value; });
  }
}

}  // namespace

void Panels::resize(int64_t size_k, int64_t columns) {
  size_k_ = size_k;
  columns_ = columns;
  width_ = panel_width();
  const size_t size = size_k * round_up(columns, width_) + kCacheLine / sizeof(float);
  if (storage_.size() < size) storage_.resize(size);
  const auto address = reinterpret_cast<uintptr_t>(storage_.data());
  aligned_start_ = static_cast<int64_t>((round_up(address, kCacheLine) - address) / sizeof(float));
}

void Panels::set(Rows<const float> b) {
  for (int64_t column = 0; column < columns_; column += width_) {
    const Rows<float> panel = {&storage_[panel_start(column)], width_};
    const int64_t count = std::min(width_, columns_ - column);
    for (int64_t k = 0; k < size_k_; ++k) std::copy_n(b[k] + column, count, panel[k]);
  }
}

void Panels::set_transposed(int64_t first, int64_t count, const std::byte* from, DType dtype,
                            int64_t stride) {
  for (int64_t column = 0; column < columns_; column += width_) {
    float* panel = &storage_[panel_start(column) + first * width_];
    for (int64_t j = 0; j < std::min(width_, columns_ - column); ++j) {
      set_column({panel + j, width_}, from + (column + j) * stride * size_of(dtype), dtype, count);
    }
  }
}

void Panels::multiply_into(Rows<float> c, Rows<const float> a, int64_t rows) const {
  for (int64_t column = 0; column < columns_; column += width_) {
    multiply_panel(a, &storage_[panel_start(column)], {c.data + column, c.stride}, rows,
                   std::min(width_, columns_ - column), size_k_);
  }
}

}  // namespace quark::ops::host
