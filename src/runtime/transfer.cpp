#include "runtime/transfer.h"

#include <algorithm>
#include <utility>

#include "core/check.h"
#include "core/convert.h"

namespace quark {
namespace {

constexpr int64_t kElementsPerPiece = int64_t{1} << 20;

void require_count(const Tensor& to, size_t count) {
  require(std::cmp_equal(to.element_count(), count), "cannot fill {} from {} values", to_string(to),
          count);
}

}  // namespace

void upload(Stream& stream, const Tensor& to, const void* from, DType from_type) {
  require(to && to.is_contiguous(), "an upload needs a contiguous tensor, but got {}",
          describe_layout(to));
  const auto* bytes = static_cast<const std::byte*>(from);
  if (from_type == to.dtype()) {
    stream.upload(to, {bytes, to.span_bytes()});
    return;
  }
  const int64_t count = to.element_count();
  const Tensor flat = to.reshape({count});
  std::vector<std::byte> converted;
  for (int64_t first = 0; first < count; first += kElementsPerPiece) {
    const Tensor piece = flat.slice(0, first, std::min(count, first + kElementsPerPiece));
    converted.resize(piece.span_bytes());
    convert_elements(bytes + first * size_of(from_type), from_type, converted.data(), to.dtype(),
                     piece.element_count());
    stream.upload(piece, converted);
  }
}

void upload(Stream& stream, const Tensor& to, std::span<const float> values) {
  require_count(to, values.size());
  upload(stream, to, values.data(), DType::kF32);
}

void upload(Stream& stream, const Tensor& to, std::span<const int32_t> values) {
  require_count(to, values.size());
  upload(stream, to, values.data(), DType::kI32);
}

Tensor make_tensor(Stream& stream, DType dtype, Shape shape, std::span<const float> values) {
  Tensor tensor = Tensor::empty(stream.device(), dtype, std::move(shape));
  upload(stream, tensor, values);
  return tensor;
}

Tensor make_tensor(Stream& stream, Shape shape, std::span<const int32_t> values) {
  Tensor tensor = Tensor::empty(stream.device(), DType::kI32, std::move(shape));
  upload(stream, tensor, values);
  return tensor;
}

Tensor make_zeros(Stream& stream, DType dtype, Shape shape) {
  Tensor tensor = Tensor::empty(stream.device(), dtype, std::move(shape));
  stream.fill(tensor, std::byte{0});
  return tensor;
}

std::vector<float> download_floats(Stream& stream, const Tensor& from) {
  require(static_cast<bool>(from), "cannot download an absent tensor");
  std::vector<float> values(from.element_count());
  if (values.empty()) return values;
  std::vector<std::byte> bytes(from.span_bytes());
  stream.download(bytes, from.spanned_bytes());

  const int64_t run = from.rank() > 0 && from.stride(-1) == 1 ? from.extent(-1) : 1;
  for (int64_t first = 0; first < std::ssize(values); first += run) {
    const int64_t offset = offset_of(first, from.shape(), from.strides());
    cast_elements(&bytes[offset * size_of(from.dtype())], from.dtype(), &values[first], DType::kF32,
                  run);
  }
  return values;
}

}  // namespace quark
