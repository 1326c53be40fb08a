#pragma once

#include <vector>

#include "runtime/metal/api.h"
#include "runtime/metal/buffers.h"
#include "runtime/metal/pipelines.h"

namespace quark::metal {

/// A launch in Metal's terms. It keeps its buffers alive.
class Dispatch {
 public:
  Dispatch(Pipelines& pipelines, const Buffers& buffers, const Launch& launch);

  double flops() const { return flops_; }
  void encode(Id encoder) const;

 private:
  Object pipeline_;
  std::vector<uint64_t> addresses_;
  std::vector<Object> buffers_;  // Each once.
  UInteger shared_bytes_;
  Size blocks_;
  Size threads_;
  double flops_;
};

}  // namespace quark::metal
