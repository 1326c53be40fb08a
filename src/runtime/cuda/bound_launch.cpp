#include "runtime/cuda/bound_launch.h"

#include <algorithm>

#include "runtime/gpu.h"

namespace quark::cuda {
namespace {

void encode(void* encoded, const ir::TensorMap& map, const Tensor& tensor, ir::Numbers numbers) {
  const int bytes = size_of(tensor.dtype());
  const int unsigned_type = bytes / 2;  // The driver numbers u8, u16 and u32 from 0.

  std::vector<uint64_t> extents;
  extents.reserve(map.extents.size());
  for (const ir::Extent& extent : map.extents) extents.push_back(extent.at(numbers));
  const std::vector<uint32_t> box(map.box.begin(), map.box.end());
  const std::vector<uint32_t> steps(box.size(), 1);
  std::vector<uint64_t> strides(box.size());
  for (size_t axis = 1; axis < box.size(); ++axis)
    strides[axis - 1] = map.strides[axis].at(numbers) * bytes;
  driver().encode_tensor_map(encoded, unsigned_type, box.size(), tensor.address(), extents.data(),
                             strides.data(), box.data(), steps.data(), kNoInterleave, kSwizzle128,
                             kPromoteTo256Bytes, kFillWithZeros);
}

}  // namespace

bool uses_pdl(const Launch& launch) {
  constexpr int kFirstDriverWithEdgeData = 12030;
  return launch.allows_pdl && driver_version() >= kFirstDriverWithEdgeData &&
         contains(*launch.kernel, ir::OpCode::kGridWait);
}

void BoundLaunch::launch(StreamHandle stream, bool starts_early) const {
  if (!starts_early) {
    return driver().launch_kernel(node_.function, node_.blocks[0], node_.blocks[1], node_.blocks[2],
                                  node_.threads[0], 1, 1, node_.shared_bytes, stream,
                                  node_.parameters, nullptr);
  }
  const LaunchConfig config{node_.blocks, node_.threads,        node_.shared_bytes,
                            stream,       &kProgrammaticLaunch, 1};
  driver().launch_kernel_with(&config, node_.function, node_.parameters, nullptr);
}

BoundLaunch::BoundLaunch(Functions& functions, const Command& command) {
  const auto& kernel = gpu::launch_of(command).kernel;
  const std::vector<Tensor>& arguments = gpu::launch_of(command).arguments;
  const ir::Numbers numbers = gpu::launch_of(command).numbers;
  parameters_.resize(arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (const std::optional<ir::TensorMap>& map = kernel->parameters[i].map) {
      encode(&parameters_[i], *map, arguments[i], numbers);
    } else if (kernel->parameters[i].number) {
      parameters_[i].words[0] = static_cast<uint32_t>(value_of(kernel->parameters[i], numbers));
    } else {
      parameters_[i].words[0] = address_of(arguments[i]);
    }
    pointers_.push_back(&parameters_[i]);
  }
  const ir::Geometry& geometry = kernel->geometry;
  node_ = {.function = functions.get(kernel),
           .threads = {static_cast<unsigned>(geometry.threads), 1, 1},
           .shared_bytes = static_cast<unsigned>(kernel->shared_bytes),
           .parameters = pointers_.data()};
  std::ranges::copy(blocks_of(*kernel, numbers), node_.blocks.begin());
}

}  // namespace quark::cuda
