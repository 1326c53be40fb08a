#include "models/waypoint/stream_scales.h"

#include <algorithm>
#include <cmath>

#include "models/host_math.h"
#include "models/quantize.h"

namespace quark::waypoint {
namespace {

using Floats = std::vector<float>;

/// One outlier channel would set every row's bound, and push the others below e4m3's range. So it
/// is damped, and its column of the next matrix grows instead. That matrix has a range to keep too,
/// but less of it is spent on slack, so it takes two thirds of the excess's octaves.
Floats damping_for(const Floats& reaches, const Floats& peaks) {
  constexpr float kMostExcess = 1e5F;
  const float usual_reach = usual_limit(reaches);
  Floats sizes(peaks.size());
  for (size_t i = 0; i < sizes.size(); ++i)
    sizes[i] = peaks[i] * std::max(reaches[i] / usual_reach, 1.0F);
  const float usual_size = usual_limit(sizes);
  for (float& size : sizes)
    size = std::pow(std::clamp(size / usual_size, 1.0F, kMostExcess), -2.0F / 3);
  return sizes;
}

}  // namespace

StreamScales balance_stream(const Tensor& reach, const Tensor& scale) {
  Floats factors = damping_for(column_peaks(reach), column_peaks(scale));
  const float peak = std::ranges::max(column_peaks(scale_columns(scale, factors)));
  for (float& factor : factors) factor /= peak;

  StreamScales result{.scale = scale_columns(scale, factors),
                      .growth = host_zeros({scale.extent(0), 1})};
  const std::span<const float> scales = values_of(result.scale);
  const std::span<const float> reaches = values_of(reach);
  const std::span<float> growths = values_of(result.growth);
  for (size_t i = 0; i < scales.size(); ++i) {
    float& growth = growths[i / factors.size()];
    growth = std::max(growth, std::abs(scales[i] * reaches[i]) * kRoundingHeadroom);
  }
  for (const float factor : factors) result.column_factors.push_back(1 / factor);
  return result;
}

}  // namespace quark::waypoint
