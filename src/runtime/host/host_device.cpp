#include "runtime/host/host_device.h"

#include <algorithm>
#include <new>
#include <utility>
#include <vector>

#include "core/check.h"

namespace quark::host {
namespace {

constexpr std::align_val_t kAlignment{256};

struct HostGraph final : Graph {
  std::shared_ptr<Device> device;
  HostTask task;
};

class HostStream final : public Stream {
 public:
  explicit HostStream(HostDevice& device) : Stream(device.shared_from_this()), host_(device) {}

  void submit(Command command) override { host_.prepare(std::move(command))(); }

  void launch(const Graph& graph) override {
    const auto* own = dynamic_cast<const HostGraph*>(&graph);
    require(own != nullptr && own->device.get() == &host_,
            "a stream of '{}' cannot launch another device's graph", host_.info().id);
    own->task();
  }

  void upload(const Tensor& to, std::span<const std::byte> from) override {
    std::ranges::copy(from, memory_of(to, from.size()).begin());
  }

  void download(std::span<std::byte> to, const Tensor& from) override {
    std::ranges::copy(memory_of(from, to.size()), to.begin());
  }

  void fill(const Tensor& to, std::byte value) override {
    const std::span<std::byte> memory = memory_of(to, to.span_bytes());
    std::fill_n(memory.data(), memory.size(), value);
  }

  void copy(const Tensor& to, const Tensor& from) override {
    upload(to, memory_of(from, to.span_bytes()));
  }

  void synchronize() override {}

 private:
  std::span<std::byte> memory_of(const Tensor& tensor, size_t bytes) const {
    if (!tensor || !tensor.is_contiguous() || tensor.span_bytes() != bytes) {
      fail("a transfer needs a contiguous tensor of {} bytes, but got {}", bytes,
           describe_layout(tensor));
    }
    require(&tensor.device() == &host_, "a stream of '{}' cannot reach another device's tensor",
            host_.info().id);
    return {tensor.address(), bytes};
  }

  HostDevice& host_;
};

}  // namespace

std::shared_ptr<std::byte> HostDevice::allocate(size_t bytes) {
  auto* memory = static_cast<std::byte*>(::operator new(bytes, kAlignment, std::nothrow));
  require<OutOfMemoryError>(memory != nullptr, "cannot allocate {} bytes of host memory", bytes);
  allocated_bytes_ += bytes;
  return {memory, [this, alive = shared_from_this(), bytes](std::byte* address) {
            ::operator delete(address, kAlignment);
            allocated_bytes_ -= bytes;
          }};
}

std::unique_ptr<Stream> HostDevice::create_stream() { return std::make_unique<HostStream>(*this); }

std::unique_ptr<Graph> HostDevice::instantiate(const Recording& recording,
                                               const Progress& /*progress*/) {
  require(&recording.device() == this, "'{}' cannot run a recording made for another device",
          info().id);
  auto graph = std::make_unique<HostGraph>();
  graph->device = shared_from_this();
  graph->task = prepare_all(recording.commands());
  return graph;
}

HostTask HostDevice::prepare_all(const std::vector<Command>& commands) {
  std::vector<HostTask> tasks;
  tasks.reserve(commands.size());
  for (const Command& command : commands) tasks.push_back(prepare(command));
  return [tasks = std::move(tasks)] {
    for (const HostTask& task : tasks) task();
  };
}

}  // namespace quark::host
