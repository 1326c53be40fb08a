#include "ops/cases/compare.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>

#include "core/check.h"
#include "runtime/device.h"
#include "runtime/transfer.h"

namespace quark::ops {
namespace {

/// Evenly spread rounding errors have a root mean square of 0.58 of the largest.
constexpr double kRoundingL2 = 0.6;
/// How far the worst of many millions of arithmetic errors may lie above their root mean square.
constexpr double kWorstOverTypical = 10;
/// Both sides round a pixel, so one that lies close to a tie may differ by 1. This allows about
/// one in a hundred to; cutting off in place of rounding gives five times as much.
constexpr double kPixelL2 = 1e-3;

/// The largest relative error of rounding to nearest.
double roundoff(DType dtype) {
  switch (dtype) {
    case DType::kE4m3: return 0x1p-4;
    case DType::kBf16: return 0x1p-8;
    case DType::kF16: return 0x1p-11;
    case DType::kF32: return 0x1p-24;
    default: return 0;
  }
}

/// The error of rounding to a subnormal, which only e4m3 comes near, or to an integer.
double underflow(DType dtype) {
  return dtype == DType::kI8 ? 0.5 : dtype == DType::kE4m3 ? 0x1p-10 : 0;
}

/// Whether `value` was read from bytes of all ones. A NaN that a kernel computes has other bits.
bool is_poison(float value, DType dtype, bool is_offset = false) {
  if (is_float(dtype)) return std::bit_cast<uint32_t>(value) >= 0xFFFF0000;
  return value == (dtype == DType::kU8 ? 255 : is_offset ? 127 : -1);
}

OutputError judge(const Operands::Output& output, std::span<const float> actual,
                  std::span<const float> expected, double arithmetic_error) {
  const DType dtype = output.dtype;
  const bool is_offset = output.is_offset;
  const int64_t size = std::ssize(expected);
  const auto is_result = [&](int64_t i) {
    return i >= Operands::kGuardElements && i < size - Operands::kGuardElements &&
           !((is_float(dtype) || is_narrow(dtype)) && is_poison(expected[i], DType::kF32));
  };

  double squares = 0;
  int64_t results = 0;
  for (int64_t i = 0; i < size; ++i) {
    if (!is_result(i)) continue;
    squares += double{expected[i]} * expected[i];
    ++results;
  }
  const bool is_empty = size == 2 * Operands::kGuardElements;
  ensure(squares > 0 || is_empty, "the host form leaves nothing in '{}' to compare with",
         output.name);
  if (is_empty) squares = static_cast<double>(++results);  // Then only stray writes count.

  const bool is_pixels = dtype == DType::kU8;
  const double typical = std::sqrt(squares / static_cast<double>(results));
  const double slack =
      is_pixels ? 1 : kWorstOverTypical * arithmetic_error * typical + underflow(dtype);
  const double rounding = dtype == DType::kI8 ? underflow(dtype) / typical : roundoff(dtype);
  OutputError error{
      .name = output.name,
      .allowed_l2 = is_pixels ? kPixelL2 : std::hypot(kRoundingL2 * rounding, arithmetic_error)};

  double error_squares = 0;
  for (int64_t i = 0; i < size; ++i) {
    const int64_t index = i - Operands::kGuardElements;
    if (!is_result(i)) {
      if (!is_poison(actual[i], dtype, is_offset) && error.stray_writes++ == 0)
        error.first_stray_index = index;
      continue;
    }
    const double difference = std::isnan(actual[i]) ? std::numeric_limits<double>::infinity()
                                                    : std::abs(double{actual[i]} - expected[i]);
    error_squares += difference * difference;
    const double share = difference / (roundoff(dtype) * std::abs(expected[i]) + slack);
    if (share > error.worst_share) {
      error.worst_index = index;
      error.worst_share = share;
      error.worst_value = actual[i];
      error.worst_expected = expected[i];
    }
  }
  error.relative_l2 = std::sqrt(error_squares / squares);
  return error;
}

std::vector<float> read(Stream& stream, const Operands::Output& output) {
  std::vector<float> values = download_floats(stream, output.guarded);
  if (output.is_offset) std::ranges::transform(values, values.begin(), flip_offset);
  if (!output.holds_squares) return values;
  for (float& value : values) value = std::isnan(value) ? value : std::sqrt(value);
  return values;
}

}  // namespace

bool Comparison::passed() const { return std::ranges::all_of(outputs, &OutputError::passed); }

std::string Comparison::report() const {
  std::string text;
  for (const OutputError& error : outputs) {
    text += fmt::format(
        "{}: relative L2 error {:.2e} (allowed {:.2e}); worst element {} is {} for {} ({:.2f} of "
        "what is allowed)",
        error.name, error.relative_l2, error.allowed_l2, error.worst_index, error.worst_value,
        error.worst_expected, error.worst_share);
    if (error.stray_writes > 0) {
      text += fmt::format("; {} stray writes, the first at {}", error.stray_writes,
                          error.first_stray_index);
    }
    text += '\n';
  }
  return text;
}

Reference::Reference(Case test_case, uint64_t seed) : case_(std::move(test_case)), seed_(seed) {
  const std::unique_ptr<Stream> stream = open_device("cpu")->create_stream();
  Operands operands(*stream, seed_);
  case_.launch(*stream, case_.build(operands));
  ensure(!operands.outputs().empty(), "case '{}' has no outputs", case_.name);
  for (const Operands::Output& output : operands.outputs()) {
    expected_.push_back(read(*stream, output));
  }
}

Comparison Reference::compare(Device& device, const Launcher& launch) const {
  const std::unique_ptr<Stream> stream = device.create_stream();
  Operands operands(*stream, seed_);
  const std::any op = case_.build(operands);
  (launch ? launch : case_.launch)(*stream, op);

  Comparison comparison;
  for (const Operands::Output& output : operands.outputs()) {
    comparison.outputs.push_back(judge(output, read(*stream, output),
                                       expected_[comparison.outputs.size()],
                                       case_.arithmetic_error));
  }
  return comparison;
}

}  // namespace quark::ops
