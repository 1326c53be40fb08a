// Each hardware op against a plain computation, in the simulator and on a GPU. The simulator shares
// its authors' beliefs about layouts and protocols; a pass on both shows that they are true.
#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <limits>
#include <map>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include "quark/lang/math.h"
#include "runtime/device.h"
#include "runtime/transfer.h"
#include "sim/instructions.h"
#include "support/gpu.h"

namespace quark::test {

using Floats = std::vector<float>;
using ir::Type;

inline constexpr std::array kHalves = {DType::kF16, DType::kBf16};

inline Floats counting(int64_t count) {
  Floats values(count);
  std::iota(values.begin(), values.end(), 1.0F);
  return values;
}

/// Their products and sums are exact in any order.
inline Floats small_integers(int count, unsigned seed) {
  std::mt19937 random(seed);
  Floats values(count);
  for (float& value : values) value = static_cast<float>(random() % 17) - 8;
  return values;
}

inline Floats tabulate(int count, const std::function<double(int)>& value_at) {
  Floats values(count);
  for (int i = 0; i < count; ++i) values[i] = static_cast<float>(value_at(i));
  return values;
}

/// `b` is `columns` x `depth`, or if transposed `depth` x `columns`.
inline Floats product(const Floats& a, const Floats& b, int columns, int depth,
                      bool transposed = false) {
  return tabulate(static_cast<int>(a.size()) / depth * columns, [&](int i) {
    const int n = i % columns;
    float sum = 0;
    for (int k = 0; k < depth; ++k) {
      sum += a[i / columns * depth + k] * b[transposed ? k * columns + n : n * depth + k];
    }
    return sum;
  });
}

/// Rows of 32 floats as the 128-byte swizzle lays them out.
inline Floats swizzle(const Floats& rows) {
  return tabulate(static_cast<int>(rows.size()), [&](int i) { return rows[i ^ (i / 32 % 8 * 4)]; });
}

/// This lane's pair of the 8 x 8 matrix with that corner.
inline Pointer lane_pair(const Pointer& matrix, int stride, I32 row, I32 column) {
  return matrix + ((row + lane_index() / 4) * stride + column + lane_index() % 4 * 2);
}

inline ir::Value load_fragment(const Pointer& matrix, int stride, I32 row, I32 column) {
  const I32 own =
      (row + lane_index() / 4) * stride + column + lane_index() % 4 * (4 / size_of(matrix.dtype));
  return load_values(matrix + own, packed_type(matrix.dtype), 1)[0];
}

inline ir::Values load_a_operand(const Pointer& matrix, int stride, I32 row, int column) {
  ir::Values fragments;
  for (int i = 0; i < 4; ++i) {
    fragments.push_back(load_fragment(matrix, stride, row + i % 2 * 8,
                                      column + i / 2 * 16 / size_of(matrix.dtype)));
  }
  return fragments;
}

/// The warp's 16 rows of a product.
inline void store_sums(const Pointer& matrix, const ir::Values& sums) {
  const int columns = 2 * static_cast<int>(sums.size());
  for (int i = 0; i < columns / 4; ++i) {
    const I32 row = thread_index() / 32 * 16 + i % 2 * 8;
    store_values(lane_pair(matrix, columns, row, i / 2 * 8), {sums[2 * i], sums[2 * i + 1]});
  }
}

/// One warp copies rows of 32 floats, to the block's own part of `to`.
inline void dump_rows(const Argument& to, const Pointer& from, int rows) {
  for (int row = 0; row < rows; ++row) {
    const I32 index = row * 32 + thread_index();
    store_floats(to.output() + (block_index() * (rows * 32) + index), {load_float(from + index)});
  }
}

class Hardware : public ::testing::TestWithParam<std::string> {
 protected:
  explicit Hardware(ir::Capability needed = ir::Capability::kAny) : needed_(needed) {}

  void SetUp() override {
    SKIP_WITHOUT(GetParam());
    device_ = open_device(GetParam(), GetParam() == "sim" ? "sm_90a" : "");
    const ir::Target target = device_->info().target.value();
    if (!target.has(needed_)) GTEST_SKIP() << target.name() << " lacks these ops";
    stream_ = device_->create_stream();
  }

  bool has(ir::Capability capability) const { return device_->info().target->has(capability); }

  Argument input(DType dtype, const Shape& shape, const Floats& values) {
    return add(make_tensor(*stream_, dtype, shape, values));
  }

  /// Filled with ones bits, which no test expects.
  Argument output(DType dtype, int64_t count) {
    const Tensor tensor = Tensor::empty(*device_, dtype, {count});
    stream_->fill(tensor, std::byte{0xFF});
    return add(tensor);
  }

  void launch(const ir::Geometry& geometry, const std::function<void()>& body) {
    const auto kernel = std::make_shared<const ir::Kernel>(
        build_kernel("hardware", device_->info().target.value(), [&] {
          set_geometry(geometry);
          body();
        }));
    std::vector<Tensor> arguments;
    for (const ir::Parameter& parameter : kernel->parameters) {
      arguments.push_back(tensors_.at(parameter.name));
    }
    stream_->submit(Launch{kernel, arguments});
  }

  Floats read(const Argument& argument) {
    return download_floats(*stream_, tensors_.at(argument.name));
  }

  /// Gives each of up to 32 values to a lane.
  Floats map(const Floats& values, DType result, const std::function<F32(F32)>& function) {
    const int count = static_cast<int>(values.size());
    const Argument in = input(DType::kF32, {count}, values);
    const Argument out = output(result, count);
    launch({}, [&] {
      const Bool used = thread_index() < count;
      const F32 value = function(load_float(in.input() + thread_index(), used));
      store_floats(out.output() + thread_index(), {value}, used);
    });
    return read(out);
  }

 private:
  Argument add(const Tensor& tensor) {
    const std::string name = "tensor" + std::to_string(tensors_.size());
    tensors_[name] = tensor;
    return {name, tensor.dtype(), tensor.shape(), tensor.strides()};
  }

  ir::Capability needed_;
  std::shared_ptr<Device> device_;
  std::unique_ptr<Stream> stream_;
  std::map<std::string, Tensor> tensors_;
};

inline const auto kDevices = ::testing::Values("sim", "cuda");
inline const auto kNameOfDevice = [](const auto& device) { return device.param; };

}  // namespace quark::test
