#include "runtime/cuda/cuda_stream.h"

#include <algorithm>
#include <bit>
#include <optional>

#include "runtime/cuda/bound_launch.h"
#include "runtime/cuda/cuda_graph.h"
#include "runtime/gpu.h"

namespace quark::cuda {
namespace {

using gpu::check_transfer;
using gpu::copy_on_host;

class CudaEvent final : public Event {
 public:
  explicit CudaEvent(const Context& context) : context_(context) {
    EventHandle event = nullptr;
    driver().create_event(&event, kEventWithoutTiming);
    event_ = context.own(event, driver().destroy_event);
  }

  EventHandle handle() const { return event_.get(); }

  void synchronize() const override {
    const Context::Scope scope(context_);
    driver().synchronize_event(handle());
  }

 private:
  const Context& context_;  // `event_` keeps it alive.
  Context::Owned<EventHandle> event_;
};

class CudaStream final : public Stream {
 public:
  CudaStream(std::shared_ptr<Device> device, const Context& context, Functions& functions)
      : Stream(std::move(device)), context_(context), functions_(functions) {
    const Context::Scope scope(context_);
    StreamHandle stream = nullptr;
    driver().create_stream(&stream, kNonBlockingStream);
    stream_ = context_.own(stream, driver().destroy_stream);
  }

  // Copies may still be reading the pinned buffers.
  ~CudaStream() override {
    const Context::Scope scope(context_);
    driver().synchronize_stream.attempt(stream_.get());
  }

  void submit(Command command) override {
    const Context::Scope scope(context_);
    functions_.unload_unused();
    BoundLaunch(functions_, command).launch(stream_.get(), /*starts_early=*/false);
  }

  void launch(const Graph& graph) override {
    const Context::Scope scope(context_);
    driver().launch_graph(dynamic_cast<const CudaGraph&>(graph).handle(), stream_.get());
  }

  void upload(const Tensor& to, std::span<const std::byte> from) override {
    check_transfer(to, from.size());
    const Context::Scope scope(context_);
    for (size_t start = 0; start < from.size(); start += kPieceBytes) {
      const size_t bytes = std::min(kPieceBytes, from.size() - start);
      const Staging& staging = next_staging();
      driver().synchronize_event(staging.copied->handle());
      copy_on_host(staging.bytes(), from.data() + start, bytes);
      driver().upload(address_of(to) + start, staging.bytes(), bytes, stream_.get());
      driver().record_event(staging.copied->handle(), stream_.get());
    }
  }

  void download(std::span<std::byte> to, const Tensor& from) override {
    check_transfer(from, to.size());
    const Context::Scope scope(context_);
    const auto request = [&](size_t start) -> const Staging* {
      if (start >= to.size()) return nullptr;
      const Staging& staging = next_staging();
      driver().download(staging.bytes(), address_of(from) + start,
                        std::min(kPieceBytes, to.size() - start), stream_.get());
      driver().record_event(staging.copied->handle(), stream_.get());
      return &staging;
    };
    const Staging* arriving = request(0);
    for (size_t start = 0; arriving != nullptr; start += kPieceBytes) {
      const Staging* following = request(start + kPieceBytes);
      driver().synchronize_event(arriving->copied->handle());
      copy_on_host(to.data() + start, arriving->bytes(), std::min(kPieceBytes, to.size() - start));
      arriving = following;
    }
  }

  void fill(const Tensor& to, std::byte value) override {
    check_transfer(to, to.span_bytes());
    const Context::Scope scope(context_);
    driver().fill(address_of(to), static_cast<unsigned char>(value), to.span_bytes(),
                  stream_.get());
  }

  void copy(const Tensor& to, const Tensor& from) override {
    check_transfer(to, to.span_bytes());
    check_transfer(from, to.span_bytes());
    const Context::Scope scope(context_);
    driver().copy(address_of(to), address_of(from), to.span_bytes(), stream_.get());
  }

  void synchronize() override {
    const Context::Scope scope(context_);
    driver().synchronize_stream(stream_.get());
  }

  std::unique_ptr<Event> mark() override {
    const Context::Scope scope(context_);
    auto event = std::make_unique<CudaEvent>(context_);
    driver().record_event(event->handle(), stream_.get());
    return event;
  }

  uintptr_t native_handle() const override { return std::bit_cast<uintptr_t>(stream_.get()); }

  void precede(uintptr_t other) override {
    const Context::Scope scope(context_);
    const CudaEvent event(context_);
    driver().record_event(event.handle(), stream_.get());
    driver().wait_for_event(std::bit_cast<StreamHandle>(other), event.handle(), 0);
  }

 private:
  static constexpr size_t kPieceBytes = size_t{4} << 20;

  /// Pinned memory. Transfers go through these in turn, so the host's copy of one piece overlaps
  /// the bus's copy of another.
  struct Staging {
    Context::Owned<void*> memory;
    std::optional<CudaEvent> copied;

    std::byte* bytes() const { return static_cast<std::byte*>(memory.get()); }
  };

  const Staging& next_staging() {
    Staging& staging = staging_.at(transfers_++ % staging_.size());
    if (!staging.copied) {
      void* memory = nullptr;
      driver().allocate_pinned(&memory, kPieceBytes);
      staging.memory = context_.own(memory, driver().free_pinned);
      staging.copied.emplace(context_);
    }
    return staging;
  }

  const Context& context_;
  Functions& functions_;
  Context::Owned<StreamHandle> stream_;
  std::array<Staging, 2> staging_;
  size_t transfers_ = 0;
};

}  // namespace

std::unique_ptr<Stream> create_stream(std::shared_ptr<Device> device, const Context& context,
                                      Functions& functions) {
  return std::make_unique<CudaStream>(std::move(device), context, functions);
}

}  // namespace quark::cuda
