#pragma once

#include <vector>

#include "runtime/cuda/functions.h"
#include "runtime/stream.h"

namespace quark::cuda {

/// A launch in the driver's terms: its function, and the bytes of each parameter.
class BoundLaunch {
 public:
  BoundLaunch(Functions& functions, const Command& command);
  BoundLaunch(const BoundLaunch&) = delete;
  BoundLaunch& operator=(const BoundLaunch&) = delete;
  ~BoundLaunch() = default;

  /// Points into this object.
  const KernelNode& node() const { return node_; }
  void launch(StreamHandle stream, bool starts_early) const;

 private:
  /// A tensor map, or an address or a number in its first word.
  struct alignas(64) Parameter {
    std::array<uint64_t, 16> words{};
  };

  std::vector<Parameter> parameters_;
  std::vector<void*> pointers_;
  KernelNode node_{};
};

/// Whether the launch, its kernel and the driver all let it start before the kernel ahead ends.
bool uses_pdl(const Launch& launch);

inline Address address_of(const Tensor& tensor) {
  return reinterpret_cast<Address>(tensor.address());
}

}  // namespace quark::cuda
