#pragma once

#include <memory>
#include <mutex>

#include "core/fork.h"
#include "quark/ops/runtime.h"
#include "runtime/pool.h"

namespace quark {

struct Runtime::Impl {
  explicit Impl(std::shared_ptr<Device> opened)
      : device(std::move(opened)),
        pool(std::make_shared<Pool>(device)),
        stream(device->create_stream()) {}

  /// Throws an `InputError` if the tensor is present and not this runtime's.
  void require_own(std::string_view name, const Tensor& tensor) const;

  /// Guards the stream.
  std::unique_lock<ForkSafeMutex> lock();

  /// `queue`, with scratch memory from the pool.
  QueueAdapter pooled(Queue& queue) const {
    return {queue, {std::bind_front(&Pool::empty, pool), /*has_dynamic_shapes=*/true}};
  }

  const std::shared_ptr<Device> device;
  const std::shared_ptr<Pool> pool;
  const std::unique_ptr<Stream> stream;

 private:
  ForkSafeMutex mutex_;
};

}  // namespace quark
