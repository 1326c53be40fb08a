#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "runtime/device.h"

namespace quark {

/// Memory for one stream's short-lived tensors. Freeing a GPU's memory waits for the whole device,
/// so a pool keeps it for the next tensor, whose work the stream puts after that of the last.
class Pool : public std::enable_shared_from_this<Pool> {
 public:
  explicit Pool(std::shared_ptr<Device> device) : device_(std::move(device)) {}

  /// Any thread may call it, and destroy its tensors.
  Tensor empty(DType dtype, Shape shape);

 private:
  using Memory = std::shared_ptr<std::byte>;

  Memory take(size_t bytes);
  void give_back(size_t bytes, Memory memory);

  std::shared_ptr<Device> device_;
  std::mutex mutex_;
  std::multimap<size_t, Memory> idle_;
  size_t idle_bytes_ = 0;
};

}  // namespace quark
