// The host forms of the engine's ops, on every small case, against each op's definition in double
// precision. The other ops are compared with torch, in tests/python/library_test.py.
#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <numeric>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "core/convert.h"
#include "ops/attention/attention.h"
#include "ops/cases/case.h"
#include "ops/conv/conv.h"
#include "ops/gemm/gemm.h"
#include "ops/pages/pages.h"
#include "ops/pixels/pixels.h"
#include "ops/qkv/qkv.h"
#include "quark/ops/copy.h"
#include "quark/ops/noise.h"
#include "runtime/device.h"
#include "runtime/transfer.h"

namespace quark::ops {

using namespace kernels;

namespace {

using Doubles = std::vector<double>;
/// Outputs, and their elements in order. NaN stands for one that must not be written.
using Expected = std::vector<std::pair<Tensor, Doubles>>;

Stream& cpu() {
  static const std::unique_ptr<Stream> stream = open_device("cpu")->create_stream();
  return *stream;
}

Doubles read(const Tensor& tensor) {
  if (!tensor) return {};
  const std::vector<float> values = download_floats(cpu(), tensor);
  return {values.begin(), values.end()};
}

Doubles unwritten(const Tensor& tensor) {
  return Doubles(tensor ? tensor.element_count() : 0, NAN);
}

/// An operand [G, N] spread over [m, n], or else `otherwise` throughout.
Doubles by_row(const Tensor& groups, int64_t m, int64_t n, double otherwise) {
  Doubles rows(m * n, otherwise);
  const Doubles values = read(groups);
  for (int64_t row = 0; groups && row < m; ++row) {
    std::copy_n(&values[row / (m / groups.extent(0)) * n], n, &rows[row * n]);
  }
  return rows;
}

double row_total(const Tensor& squares, int64_t row) {
  const Doubles parts = read(squares.select(0, row / 16).select(1, row % 8 * 2 + row / 8 % 2));
  return std::reduce(parts.begin(), parts.end());
}

double dot(const double* a, const double* b, int64_t count) {
  double sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += a[i] * b[i];
  return sum;
}

double inverse_rms(double square_sum, int64_t count) {
  return 1 / std::sqrt(square_sum / static_cast<double>(count) + 0x1p-23);
}

double activated(double x, Activation activation) {
  switch (activation) {
    case Activation::kRelu: return std::max(x, 0.0);
    case Activation::kSilu: return x / (1 + std::exp(-x));
    case Activation::kExactGelu: return x * (1 + std::erf(x / std::sqrt(2))) / 2;
    case Activation::kSigmoid: return 1 / (1 + std::exp(-x));
    case Activation::kTanh: return std::tanh(x);
    case Activation::kSoftClamp: return 3 * std::tanh(x / 3);
    default: return x;
  }
}

/// Where the block scale of element `i` lies.
int64_t block_of(int64_t i, int64_t columns) {
  return square_sum_index(i / columns, i % columns / 64, static_cast<int>(ceil_div(columns, 64)));
}

Doubles rotated(const Doubles& values, int64_t columns) {
  Doubles result = values;
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const auto own = static_cast<unsigned>(i % columns % 64);
    if (i % columns - own + 64 > columns) continue;
    result[i] = 0;
    for (unsigned j = 0; j < 64; ++j)
      result[i] += (std::popcount(own & j) % 2 == 0 ? 1 : -1) * values[i - own + j] / 8;
  }
  return result;
}

/// If there are `scales`, rotates `values`, brings them into those units, and returns the units.
Doubles scale_blocks(const Tensor& scales, Doubles& values, int64_t columns) {
  Doubles units = unwritten(scales);
  if (!scales) return units;
  values = rotated(values, columns);
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    double& unit = units[block_of(i, columns)];
    unit = std::fmax(unit, std::abs(values[i]) / 127);
  }
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] /= units[block_of(i, columns)];
  return units;
}

Doubles requantized(const Gemm& op) {
  const int64_t k = op.a.extent(1);
  Doubles a = read(op.a);
  const Doubles units = read(op.a_block_scales);
  for (int64_t first = 0; op.a_block_scales && first < std::ssize(a); first += k) {
    double largest = 0;
    for (int64_t i = first; i < first + k; ++i) largest = std::max(largest, units[block_of(i, k)]);
    for (int64_t i = first; i < first + k; ++i)
      a[i] = std::floor(a[i] * std::round(128 * units[block_of(i, k)] / largest) / 128 + 0.5) *
             largest;
  }
  return a;
}

/// The matrix that each row of the result meets.
std::vector<int64_t> matrices_of(const Gemm& op) {
  std::vector<int64_t> matrices(op.rows());
  const Doubles groups = read(op.groups);
  for (int64_t i = 0; i < std::ssize(groups); ++i) {
    const int64_t within = i % op.groups.extent(1);
    if (within > 0 && groups[i] >= 0)
      matrices[static_cast<size_t>(groups[i])] = static_cast<int64_t>(groups[i - within]);
  }
  return matrices;
}

/// Like `by_row`, for an operand that has a row for each matrix if there are several.
Doubles by_matrix(const Gemm& op, const Tensor& operand) {
  if (!op.groups) return by_row(operand, op.rows(), op.columns(), 1);
  Doubles rows;
  for (const int64_t matrix : matrices_of(op))
    std::ranges::copy(read(operand.select(0, matrix)), std::back_inserter(rows));
  return rows;
}

Doubles product(const Gemm& op) {
  const int64_t m = op.rows();
  const int64_t k = op.a.extent(1);
  const int64_t n = op.columns();
  const Doubles a = requantized(op);
  const Doubles weight = read(op.weight);
  const Doubles weight_scales = by_matrix(op, op.weight_scale);
  const std::vector<int64_t> matrices = matrices_of(op);
  Doubles y = by_row(op.bias, m, n, 0);
  for (int64_t i = 0; i < m; ++i) {
    const double r = op.a_squares ? inverse_rms(row_total(op.a_squares, i), k) : 1;
    const double scale = op.a_scale ? read(op.a_scale)[i] : 1;
    for (int64_t j = 0; j < n; ++j)
      y[i * n + j] += r * scale * weight_scales[i * n + j] *
                      dot(&a[i * op.a.extent(0) / m * k], &weight[(matrices[i] * n + j) * k], k);
  }
  return y;
}

Doubles square_sums(const Doubles& values, int64_t columns) {
  const int64_t parts = ceil_div(columns, 32);
  Doubles sums(round_up(std::ssize(values) / columns, 16) * parts, NAN);
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    double& sum = sums[square_sum_index(i / columns, i % columns / 32, static_cast<int>(parts))];
    sum = (i % columns % 32 == 0 ? 0 : sum) + values[i] * values[i];
  }
  return sums;
}

Doubles row_scales(const RowScaling& scaling, int64_t m) {
  Doubles scales(m, 1);
  for (int64_t row = 0; scaling.scales && row < m; ++row) {
    const auto norm = [&](const Tensor& squares) { return std::sqrt(row_total(squares, row)); };
    scales[row] = (norm(scaling.residual_squares) +
                   by_row(scaling.growth, m, 1, 0)[row] * norm(scaling.input_squares)) /
                  448;
  }
  return scales;
}

Expected define(const Gemm& op) {
  const int64_t m = op.rows();
  const int64_t n = op.columns();
  const Doubles gate = by_row(op.gate, m, n, 1);
  const Doubles residual =
      op.is_residual_swizzled ? read(unswizzled(op.residual)) : by_row(op.residual, m, n, 0);
  Doubles y = product(op);
  Doubles next = by_matrix(op, op.next_scale);
  const Doubles scales = row_scales(op.next_rows, m);
  for (int64_t i = 0; i < m * n; ++i) {
    y[i] = residual[i] + gate[i] * activated(y[i], op.activation);
    next[i] *= y[i] / scales[i / n];
  }
  const Doubles units = scale_blocks(op.next_block_scales, next, n);
  return {{op.is_out_swizzled ? unswizzled(op.out) : op.out, y},
          {op.next_block_scales, units},
          {op.next_a, next},
          {op.next_squares, square_sums(y, n)},
          {op.next_rows.scales, scales}};
}

void normalize_and_turn(double* head, int64_t size, Doubles angles, const Doubles& more_angles) {
  angles.insert(angles.end(), more_angles.begin(), more_angles.end());
  const double r = inverse_rms(dot(head, head, size), size);
  for (int64_t i = 0; i < size; i += 2) {
    const double angle = std::atan2(head[i + 1], head[i]) + std::atan2(angles[i + 1], angles[i]);
    const double length = r * std::hypot(head[i], head[i + 1]);
    head[i] = length * std::cos(angle);
    head[i + 1] = length * std::sin(angle);
  }
}

Expected define(const Qkv& op) {
  const int64_t tokens = op.keys.extent(2);
  const int64_t d = op.keys.extent(3);
  const int64_t q_width = op.queries ? op.queries.extent(1) : 0;
  const int64_t kv_width = op.keys.extent(1) * d;
  const Doubles pages = read(op.pages);
  const double mix = op.value_mix ? read(op.value_mix)[0] : 0;
  const Doubles value_scales = by_row(op.value_scales, 1, kv_width, 1);
  Doubles y = product(op.projection);
  Doubles first = read(op.first_values);
  Doubles queries;
  Doubles keys = unwritten(op.keys);
  Doubles values = keys;
  for (int64_t row = 0; row < op.projection.a.extent(0); ++row) {
    double* q = &y[row * (q_width + 2 * kv_width)];
    for (int64_t column = 0; column < q_width + kv_width; column += d) {
      normalize_and_turn(q + column, d, read(op.token_angles.select(0, row % tokens)),
                         read(op.world_angles.select(0, row / tokens)));
    }
    for (int64_t i = 0; i < q_width; ++i) queries.push_back(q[i] * op.query_scale);
    const auto page = static_cast<int64_t>(pages[row / tokens]);
    for (int64_t i = 0; i < kv_width; ++i) {
      const int64_t at = page * kv_width * tokens + (i / d * tokens + row % tokens) * d + i % d;
      const double v = q[q_width + kv_width + i];
      keys[at] = q[q_width + i] * op.key_scale;
      values[at] =
          (op.value_mix ? std::lerp(v, first[row * kv_width + i], mix) : v) * value_scales[i];
      if (op.first_values && !op.value_mix) first[row * kv_width + i] = v;
    }
  }
  return {{op.queries, queries}, {op.keys, keys}, {op.values, values}, {op.first_values, first}};
}

/// The rows of one key head, over all the pages that a world sees.
Doubles visible(const Attention& op, const Tensor& cache, int64_t world, int64_t head) {
  const Doubles pages = read(op.block_table.select(0, world));
  Doubles rows;
  for (int i = 0; i < read(op.lengths)[world]; ++i) {
    const Doubles page = read(cache.select(0, static_cast<int64_t>(pages[i])).select(1, head));
    rows.insert(rows.end(), page.begin(), page.end());
  }
  return rows;
}

/// It meets the exponential half an octave from each whole one.
double piecewise_exp(double x) {
  const double octaves = x / std::log(2.0);
  const double below = std::round(octaves) - 0.5;
  return std::lerp(std::exp2(below), std::exp2(below + 1), octaves - below);
}

Expected define(const Attention& op) {
  const int64_t tokens = op.keys.extent(1);
  const int64_t d = op.keys.extent(3);
  const int64_t heads = op.queries.extent(2);
  const Doubles q = read(op.queries);
  const double limit = op.values.stride(3) == 1 ? 40 : 9.5;  // Only fp8 is transposed.
  Doubles out(q.size());
  for (int64_t task = 0; task < op.lengths.extent(0) * heads; ++task) {
    const int64_t world = task / heads;
    const int64_t key_head = task % heads / (heads / op.keys.extent(2));
    const Doubles k = visible(op, op.keys, world, key_head);
    const Doubles v = visible(op, op.values, world, key_head);
    for (int64_t token = 0; token < tokens; ++token) {
      const int64_t at = ((world * tokens + token) * heads + task % heads) * d;
      double* sums = &out[at];
      double total = 0;
      for (size_t key = 0; key < k.size(); key += d) {
        const double score = *op.scale * dot(&q[at], &k[key], d);
        if (std::abs(score) > limit) ADD_FAILURE() << "the case has a score of " << score;
        const double weight = op.is_piecewise ? piecewise_exp(score) : std::exp(score);
        const double* value = &v[key];
        total += weight;
        for (int64_t i = 0; i < d; ++i) sums[i] += weight * value[i];
      }
      for (int64_t i = 0; i < d; ++i) sums[i] /= total;
    }
  }
  const Doubles factors = op.out_scale ? read(op.out_scale) : Doubles{1};
  for (size_t i = 0; i < out.size(); ++i) out[i] *= op.out_gain * factors[i % factors.size()];
  const Doubles squares = square_sums(out, heads * d);
  const Doubles units = scale_blocks(op.out_block_scales, out, heads * d);
  return {{op.out, out}, {op.out_squares, squares}, {op.out_block_scales, units}};
}

Expected define(const ConvertPages& op) {
  Doubles to = unwritten(op.to);
  for (int64_t world = 0; world < op.segments.extent(0); ++world) {
    const Doubles segments = read(op.segments.select(0, world));
    for (int i = 1; i <= segments[0]; ++i) {
      const auto page = static_cast<int64_t>(segments[i]);
      std::ranges::copy(read(op.from.select(0, page)), &to[page * op.from.stride(0)]);
    }
  }
  return {{op.to, to}};
}

Expected define(const Conv& op) {
  const int64_t height = op.input.extent(2);
  const int64_t width = op.input.extent(3);
  const int64_t in = op.input.extent(4);
  const int64_t size = op.weight.extent(1);
  const int64_t all_in = op.weight.extent(3);
  const Shape& shape = op.out.shape();
  const int64_t frames = shape[1] / op.input.extent(1);
  const Doubles first = read(op.input);
  const Doubles second = read(op.second_input);
  const Doubles weight = read(op.weight);
  const Doubles bias = read(op.bias);
  Doubles out = op.residual ? read(op.residual) : Doubles(op.out.element_count());
  for (int64_t i = 0; i < std::ssize(out); ++i) {
    const int64_t pixel = i / shape[4];
    const int64_t image = pixel / shape[3] / shape[2];
    int64_t channel = i % shape[4];
    int64_t row = pixel / shape[3] % shape[2];
    int64_t column = pixel % shape[3];
    if (op.spread) {
      channel += ((image % frames * 2 + (row + 1) % 2) * 2 + (column + 1) % 2) * shape[4];
      row = (row + 1) / 2;
      column = (column + 1) / 2;
    }
    for (int64_t tap = 0; tap < size * size; ++tap) {
      const int64_t y = row * op.stride + tap / size - size / 2;
      const int64_t x = column * op.stride + tap % size - size / 2;
      if (y < 0 || y >= height || x < 0 || x >= width) continue;
      const int64_t at = ((image / frames * height + y) * width + x) * in;
      const double* filter = &weight[(channel * size * size + tap) * all_in];
      out[i] += dot(&first[at], filter, in);
      if (op.second_input) out[i] += dot(&second[at], filter + in, in);
    }
    out[i] = activated(out[i] + (op.bias ? bias[channel] : 0), op.activation);
  }
  return {{op.out, out}};
}

Expected define(const Copy& op) {
  Doubles values = read(op.from);
  for (double& value : values) value = activated(value, op.activation);
  return {{op.to, values}};
}

Expected define(const Combine& op) {
  Doubles out = read(op.a);
  const Doubles b = read(op.b);
  for (size_t i = 0; i < out.size(); ++i) {
    out[i] = std::array{out[i] + b[i], out[i] - b[i], out[i] * b[i], out[i] / b[i]}.at(
        static_cast<int>(op.op));
  }
  return {{op.out, out}};
}

Expected define(const CopyRows& op) {
  const auto row = [](const Tensor& rows, int64_t i) {
    return rows ? static_cast<int64_t>(read(rows)[i]) : i;
  };
  Doubles to = unwritten(op.to);
  for (int64_t i = 0; i < (op.to_rows ? op.to_rows : op.to).extent(0); ++i) {
    const Doubles values = read(op.from.select(0, row(op.from_rows, i)));
    std::ranges::copy(values, &to[row(op.to_rows, i) * values.size()]);
  }
  return {{op.to, to}};
}

using Words = std::array<uint32_t, 4>;

Words philox(Words x, std::array<uint32_t, 2> key) {
  for (uint32_t round = 0; round < 10; ++round) {
    const auto high = [](uint64_t a, uint64_t b) { return static_cast<uint32_t>(a * b >> 32); };
    x = {high(0xCD9E8D57, x[2]) ^ x[1] ^ (key[0] + round * 0x9E3779B9), 0xCD9E8D57 * x[2],
         high(0xD2511F53, x[0]) ^ x[3] ^ (key[1] + round * 0xBB67AE85), 0xD2511F53 * x[0]};
  }
  return x;
}

Expected define(const Noise& op) {
  Doubles out;
  for (int64_t world = 0; world < op.out.extent(0); ++world) {
    const uint32_t* stream = op.streams.select(0, world).data<uint32_t>();
    for (uint32_t i = 0; i < op.out.extent(1); ++i) {
      const Words words = philox({i / 4, 0, stream[2], stream[3]}, {stream[0], stream[1]});
      const double radius = std::sqrt(-2 * std::log(((words[i & 2] >> 8) + 1) / 16777216.0));
      const double angle = std::numbers::pi * ((words[(i & 2) + 1] >> 8) / 8388608.0 - 1);
      out.push_back(radius * (i % 2 == 0 ? std::cos(angle) : std::sin(angle)));
    }
  }
  return {{op.out, out}};
}

/// Samples pixel (y, x) of `to`, as height and width, from an image of size `from`.
template <class Image>
double bilinear(const Image& image, const Shape& from, const Shape& to, int64_t y, int64_t x) {
  const auto position = [&](int axis, int64_t i) {
    const auto size = static_cast<double>(from[axis]);
    return std::clamp((static_cast<double>(i) + 0.5) * size / static_cast<double>(to[axis]) - 0.5,
                      0.0, size - 1);
  };
  const auto along = [](double at, const auto& value) {
    return std::lerp(value(std::lround(std::floor(at))), value(std::lround(std::ceil(at))),
                     at - std::floor(at));
  };
  return along(position(0, y), [&](int64_t row) {
    return along(position(1, x), [&](int64_t column) { return image(row, column); });
  });
}

int64_t cell_index(const Tensor& cells, int64_t frame, int64_t y, int64_t x, int64_t color) {
  return ((frame * cells.extent(1) + y / 2) * cells.extent(2) + x / 2) * 16 + 4 * color +
         y % 2 * 2 + x % 2;
}

Expected define(const PixelsToCells& op) {
  const Shape from = {op.pixels.extent(1), op.pixels.extent(2)};
  const Shape to = {2 * op.cells.extent(1), 2 * op.cells.extent(2)};
  const Doubles pixels = read(op.pixels);
  Doubles cells(op.cells.element_count());
  for (int64_t i = 0; i < op.cells.extent(0) * to[0] * to[1] * 3; ++i) {
    const int64_t frame = i / 3 / to[1] / to[0];
    const int64_t y = i / 3 / to[1] % to[0];
    const int64_t x = i / 3 % to[1];
    const auto image = [&](int64_t row, int64_t column) {
      return pixels[((frame * from[0] + row) * from[1] + column) * 3 + i % 3] / 255;
    };
    cells[cell_index(op.cells, frame, y, x, i % 3)] = bilinear(image, from, to, y, x);
  }
  return {{op.cells, cells}};
}

/// Not rounded.
Expected define(const CellsToPixels& op) {
  const Shape from = {2 * op.cells.extent(1), 2 * op.cells.extent(2)};
  const Shape to = {op.pixels.extent(1), op.pixels.extent(2)};
  const Doubles cells = read(op.cells);
  Doubles pixels(op.pixels.element_count());
  for (int64_t i = 0; i < std::ssize(pixels); ++i) {
    const auto image = [&](int64_t row, int64_t column) {
      return std::clamp(cells[cell_index(op.cells, i / 3 / to[1] / to[0], row, column, i % 3)], 0.0,
                        1.0);
    };
    pixels[i] = 255 * bilinear(image, from, to, i / 3 / to[1] % to[0], i / 3 % to[1]);
  }
  return {{op.pixels, pixels}};
}

template <class... Ops>
Expected define_any(const std::any& op) {
  Expected expected;
  ((expected = op.type() == typeid(Ops) ? define(std::any_cast<const Ops&>(op)) : expected), ...);
  return expected;
}

void expect_close(const Tensor& tensor, const Doubles& expected) {
  const Doubles actual = read(tensor);
  ASSERT_EQ(actual.size(), expected.size());
  double largest = 0;
  for (const double value : expected) largest = std::fmax(largest, std::abs(value));
  const double tolerance = tensor.dtype() == DType::kU8 ? 0.505 : 1e-5 * largest;
  for (size_t i = 0; i < actual.size(); ++i) {
    const bool right = std::isnan(expected[i]) ? std::isnan(actual[i])
                                               : std::abs(actual[i] - expected[i]) <= tolerance;
    if (!right)
      FAIL() << to_string(tensor) << " has " << actual[i] << " for " << expected[i] << " at " << i;
  }
}

std::vector<std::string> small_cases() {
  const std::set<std::string> defined = {
      "gemm",    "qkv",       "attention", "convert_pages",   "conv",           "copy",
      "combine", "copy_rows", "noise",     "pixels_to_cells", "cells_to_pixels"};
  std::vector<std::string> names;
  for (const Case& candidate : all_cases()) {
    const std::string op = candidate.name.substr(0, candidate.name.find('/'));
    if (candidate.size == CaseSize::kSmall && defined.contains(op)) names.push_back(candidate.name);
  }
  return names;
}

class HostForm : public testing::TestWithParam<std::string> {
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }
};

TEST_P(HostForm, MatchesDefinitionOnEveryInstructionSet) {
  const Case& test_case = find_case(GetParam());
  Operands operands(cpu(), 7);
  const std::any op = test_case.build(operands);
  const Expected expected = define_any<Gemm, Qkv, Attention, ConvertPages, Conv, Copy, Combine,
                                       CopyRows, Noise, PixelsToCells, CellsToPixels>(op);
  ASSERT_FALSE(expected.empty()) << "the op has no definition here";

  std::vector<std::vector<float>> initial;
  for (const auto& output : operands.outputs())
    initial.push_back(download_floats(cpu(), output.guarded));

  for (const int64_t instruction_set : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(instruction_set));
    hwy::SetSupportedTargetsForTest(instruction_set);
    test_case.launch(cpu(), op);
    for (const auto& [tensor, values] : expected) {
      if (tensor) expect_close(tensor, values);
    }
    for (size_t i = 0; i < initial.size(); ++i) {
      const Tensor& guarded = operands.outputs()[i].guarded;
      if (is_float(guarded.dtype())) upload(cpu(), guarded, initial[i]);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(cpu, HostForm, testing::ValuesIn(small_cases()), [](const auto& test) {
  std::string name = test.param;
  std::ranges::replace(name, '/', '_');
  return name;
});

// These pin the definition above to the generator's published test vectors.
TEST(Philox, GivesTheKnownAnswers) {
  EXPECT_EQ(philox({0, 0, 0, 0}, {0, 0}), (Words{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}));
  EXPECT_EQ(philox({0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}, {0xa4093822, 0x299f31d0}),
            (Words{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}));
}

TEST(HostGemm, TakesWeightsOfAnyFloatTypeAtAnOddAddress) {
  Doubles ramp(64);
  std::iota(ramp.begin(), ramp.end(), -20);
  const std::vector<float> values(ramp.begin(), ramp.end());
  for (const DType dtype : {DType::kF32, DType::kF16, DType::kBf16}) {
    std::vector<std::byte> file(1 + values.size() * size_of(dtype));
    convert_elements(values.data(), DType::kF32, &file[1], dtype, std::ssize(values));
    const Tensor a = make_tensor(cpu(), DType::kF32, {8, 8}, values);
    const Linear op{.a = a,
                    .weight = Tensor::wrap(cpu().device(), dtype, {8, 8}, &file[1], nullptr),
                    .out = Tensor::empty(cpu().device(), DType::kF32, {8, 8})};
    run(cpu(), op);
    EXPECT_EQ(read(op.out), product({{.a = a, .weight = a}})) << name_of(dtype);
  }
}

TEST(HostCopy, ActivatesHugeValuesAndKeepsNan) {
  const auto apply = [](Activation activation) {
    const Tensor x = make_tensor(cpu(), DType::kF32, {3}, std::vector<float>{-1e4, 1e4, NAN});
    const Tensor y = Tensor::empty(cpu().device(), DType::kBf16, {3});
    run(cpu(), Copy{.from = x, .activation = activation, .to = y});
    return read(y);
  };
  for (const Activation activation : {Activation::kRelu, Activation::kSilu}) {
    const Doubles y = apply(activation);
    EXPECT_NEAR(y[0], 0, 1e-30);
    EXPECT_EQ(y[1], 9984);  // The bf16 nearest to 10,000.
    EXPECT_TRUE(std::isnan(y[2]));
  }
}

}  // namespace
}  // namespace quark::ops
