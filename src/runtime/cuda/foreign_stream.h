#pragma once

#include "runtime/cuda/bound_launch.h"
#include "runtime/gpu.h"

namespace quark::cuda {

/// Another library's stream. Kernels start early as they do in quark's own graphs, and a capture of
/// the stream keeps that.
class ForeignStream final : public Queue {
 public:
  ForeignStream(std::shared_ptr<Device> device, const Context& context, Functions& functions,
                StreamHandle stream)
      : Queue(std::move(device)), context_(context), functions_(functions), stream_(stream) {}

  void submit(Command command) override {
    const Context::Scope scope(context_);
    int capture_status = 0;
    driver().stream_is_capturing(stream_, &capture_status);
    if (capture_status != 0) {
      functions_.pin(gpu::launch_of(command).kernel);
    } else {
      functions_.unload_unused();
    }
    BoundLaunch(functions_, command).launch(stream_, uses_pdl(gpu::launch_of(command)));
  }

 private:
  const Context& context_;
  Functions& functions_;
  StreamHandle stream_;
};

}  // namespace quark::cuda
