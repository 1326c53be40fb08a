#include "quark/runtime/tensor.h"

#include <gtest/gtest.h>

#include <numeric>
#include <vector>

#include "runtime/device.h"
#include "runtime/transfer.h"
#include "support/errors.h"

namespace quark {
namespace {

using Floats = std::vector<float>;

class TensorTest : public testing::Test {
 protected:
  /// Each element holds its own index.
  Tensor counting(const Shape& shape, DType dtype = DType::kF32) {
    Floats values(element_count(shape));
    std::iota(values.begin(), values.end(), 0);
    return make_tensor(stream(), dtype, shape, values);
  }
  Floats read(const Tensor& tensor) { return download_floats(stream(), tensor); }
  Stream& stream() { return *stream_; }

 private:
  std::unique_ptr<Stream> stream_ = open_device("cpu")->create_stream();
};

TEST_F(TensorTest, ViewsSelectTheRightElements) {
  const Tensor tensor = counting({2, 3, 4}, DType::kBf16);
  EXPECT_EQ(read(tensor.select(0, 1).slice(-1, 1, 4, 2)), (Floats{13, 15, 17, 19, 21, 23}));
  EXPECT_EQ(read(tensor.permute({2, 0, 1}).select(2, 1)), (Floats{4, 16, 5, 17, 6, 18, 7, 19}));
  EXPECT_EQ(read(tensor.select(0, 1).select(0, 2).select(0, 3)), Floats{23});
  EXPECT_EQ(read(tensor.slice(1, 3, 3)), Floats{});
}

TEST_F(TensorTest, KnowsItsLayout) {
  const Tensor view = counting({2, 3, 4}).slice(1, 0, 2);
  EXPECT_FALSE(view.is_contiguous());
  EXPECT_TRUE(view.is_contiguous(1));
  EXPECT_TRUE(view.slice(0, 1, 2).is_contiguous());
  EXPECT_EQ(view.span_bytes(), 20 * sizeof(float));
  EXPECT_EQ(describe_layout(view), "f32 [2, 2, 4] with strides [12, 4, 1]");
  EXPECT_EQ(to_string(Tensor()), "nothing");
  EXPECT_EQ(Tensor().span_bytes(), 0);
}

TEST_F(TensorTest, ReshapesViewsWhoseStridesAllowIt) {
  const Tensor view = counting({4, 3, 2, 6}).slice(1, 1, 3);
  for (const Shape& shape : {Shape{4, 24}, Shape{2, 2, 1, 3, 8}, Shape{1, 4, 8, 3, 1}}) {
    EXPECT_EQ(read(view.reshape(shape)), read(view)) << to_string(shape);
  }
  const Tensor turned = counting({6, 4}).permute({1, 0});
  EXPECT_EQ(read(turned.reshape({2, 2, 3, 2})), read(turned));
  EXPECT_REFUSED(view.reshape({8, 12}), "without a copy");
  EXPECT_REFUSED(turned.reshape({24}), "without a copy");
  EXPECT_REFUSED(view.reshape({5}), "cannot reshape f32 [4, 2, 2, 6] to [5]");
}

TEST_F(TensorTest, ReinterpretsTheLastAxis) {
  const Tensor halves = counting({2, 4}).slice(1, 1, 3).reinterpret(DType::kBf16);
  EXPECT_EQ(describe_layout(halves), "bf16 [2, 4] with strides [8, 1]");
  EXPECT_EQ(read(halves), (Floats{0, 1, 0, 2, 0, 5, 0, 6}));
  EXPECT_REFUSED(halves.slice(1, 0, 3).reinterpret(DType::kF32), "cannot view");
  EXPECT_REFUSED(halves.slice(1, 1, 3).reinterpret(DType::kF32), "cannot view");
}

TEST_F(TensorTest, RefusesBadViewsAndShapes) {
  const Tensor tensor = counting({2, 3});
  EXPECT_REFUSED(tensor.extent(2), "f32 [2, 3] has no axis 2");
  EXPECT_REFUSED(tensor.slice(1, 1, 4), "cannot take 1..4");
  EXPECT_REFUSED(tensor.select(0, -1), "cannot take -1..0");
  EXPECT_REFUSED(tensor.permute({0, 0}), "not an order");
  EXPECT_REFUSED(Tensor::empty(tensor.device(), DType::kF32, {-1}), "cannot have the shape [-1]");
  EXPECT_REFUSED(Tensor::empty(tensor.device(), DType::kF32, {1 << 30, 1 << 30, 4}),
                 "cannot have the shape");
}

TEST_F(TensorTest, AViewKeepsTheMemoryAlive) {
  Tensor view = counting({64}).slice(0, 62, 64);
  EXPECT_EQ(stream().device().allocated_bytes(), 256);
  EXPECT_EQ(read(view), (Floats{62, 63}));
  view = Tensor();
  EXPECT_EQ(stream().device().allocated_bytes(), 0);
}

TEST_F(TensorTest, UploadsConvertInPieces) {
  Floats values((1 << 20) + 3);
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i % 2039);
  EXPECT_TRUE(read(make_tensor(stream(), DType::kF16, {std::ssize(values)}, values)) == values);
  EXPECT_EQ(read(make_tensor(stream(), {2}, std::vector<int32_t>{-7, 9})), (Floats{-7, 9}));
  EXPECT_EQ(read(make_zeros(stream(), DType::kU8, {2})), (Floats{0, 0}));
}

TEST_F(TensorTest, UploadsRefuseAMismatch) {
  EXPECT_REFUSED(upload(stream(), counting({3}), Floats{1, 2}),
                 "cannot fill f32 [3] from 2 values");
  EXPECT_REFUSED(upload(stream(), counting({4}).slice(0, 0, 4, 2), Floats{1, 2}), "contiguous");
}

}  // namespace
}  // namespace quark
