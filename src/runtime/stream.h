// How work reaches a device: ops submit commands to a queue, which either runs them (`Stream`) or
// keeps them for a `Graph` (`Recording`).
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "quark/runtime/tensor.h"

namespace quark {

namespace ir {
struct Kernel;
}

/// The least that a kernel must do.
struct Work {
  double flops = 0;
  double bytes = 0;
  DType operands = DType::kBf16;  // The fastest type that it multiplies. f16 means sums in f16.
};

/// What a profile says of a launch.
struct Summary {
  std::string label;
  Work work;
};

/// For devices that have a target.
struct Launch {
  std::shared_ptr<const ir::Kernel> kernel;
  std::vector<Tensor> arguments;  // One for each of the kernel's parameters. A number's is absent.
  Summary summary;
  /// Whether a graph may start it before the kernel ahead has finished, if its kernel allows.
  bool allows_pdl = true;
  std::vector<int32_t> numbers;  // What the kernel's dynamic extents and scalars come from.
};

/// For the `cpu` device.
using HostTask = std::function<void()>;

/// A command keeps its tensors alive until it has run.
using Command = std::variant<Launch, HostTask>;

class Queue {
 public:
  explicit Queue(std::shared_ptr<Device> device) : device_(std::move(device)) {}
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  virtual ~Queue() = default;

  Device& device() const { return *device_; }
  virtual void submit(Command command) = 0;
  /// Whether its callers' row counts and lengths vary, so that a kernel should serve many.
  virtual bool has_dynamic_shapes() const { return false; }
  /// Contiguous memory for what an op's commands hand to each other.
  virtual Tensor scratch(DType dtype, Shape shape) {
    return Tensor::empty(device(), dtype, std::move(shape));
  }

 private:
  std::shared_ptr<Device> device_;
};

class Recording final : public Queue {
 public:
  using Queue::Queue;

  void submit(Command command) override { commands_.push_back(std::move(command)); }
  const std::vector<Command>& commands() const { return commands_; }

 private:
  std::vector<Command> commands_;
};

/// A recording made ready to run many times, with one call to the driver each time.
class Graph {
 public:
  virtual ~Graph() = default;
};

/// A point in a stream's work.
class Event {
 public:
  virtual ~Event() = default;
  /// Waits until the work before it is done. Any thread may.
  virtual void synchronize() const {}
};

/// Runs work in order, perhaps after the call returns. One thread at a time may use a stream.
/// The tensors given to its transfers must be contiguous, and the sizes must agree.
class Stream : public Queue {
 public:
  using Queue::Queue;

  virtual void launch(const Graph& graph) = 0;
  /// `from` may be reused as soon as this returns.
  virtual void upload(const Tensor& to, std::span<const std::byte> from) = 0;
  /// Waits for the work before it, and for the bytes.
  virtual void download(std::span<std::byte> to, const Tensor& from) = 0;
  virtual void fill(const Tensor& to, std::byte value) = 0;
  virtual void copy(const Tensor& to, const Tensor& from) = 0;
  virtual void synchronize() = 0;

  // A stream that finishes all work before it returns needs none of these.
  virtual std::unique_ptr<Event> mark() { return std::make_unique<Event>(); }
  /// The driver's handle, for other libraries.
  virtual uintptr_t native_handle() const { return 0; }
  /// Makes another library's stream wait for the work so far.
  virtual void precede(uintptr_t /*native_handle*/) {}

  /// Some devices can be used again after work has failed. Such a stream skips the work that
  /// follows, throws at its next wait, and then goes on. There, this waits without throwing, and
  /// returns why any work has failed since the last call. Elsewhere it returns nothing, at once.
  virtual std::string take_failure() { return {}; }
};

}  // namespace quark
