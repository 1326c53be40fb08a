#include "quark/engine/device_frames.h"

#include <utility>

#include "core/check.h"
#include "engine/executor_state.h"

namespace quark {

DeviceFrames::DeviceFrames(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

int DeviceFrames::count() const { return static_cast<int>(impl_->pixels.extent(0)); }
int DeviceFrames::height() const { return static_cast<int>(impl_->pixels.extent(1)); }
int DeviceFrames::width() const { return static_cast<int>(impl_->pixels.extent(2)); }
size_t DeviceFrames::bytes() const { return impl_->pixels.span_bytes(); }

void DeviceFrames::wait() const {
  if (impl_->process.is_inherited()) throw ForkError(engine::kInheritedModel);
  impl_->made->synchronize();
}

const uint8_t* DeviceFrames::address() const {
  wait();
  const std::scoped_lock lock(impl_->downloads->mutex);
  engine::require_finite(*impl_->downloads->stream, impl_->latent, impl_->frame);
  return impl_->pixels.data<uint8_t>();
}

Frames DeviceFrames::download() const {
  Frames frames = {count(), height(), width(), std::vector<uint8_t>(bytes())};
  download(frames.rgb);
  return frames;
}

void DeviceFrames::download(std::span<uint8_t> rgb) const {
  require(rgb.size() == bytes(), "{} frames of {} x {} take {} bytes, but there is room for {}",
          count(), width(), height(), bytes(), rgb.size());
  wait();
  const std::scoped_lock lock(impl_->downloads->mutex);
  engine::require_finite(*impl_->downloads->stream, impl_->latent, impl_->frame);
  impl_->downloads->stream->download(std::as_writable_bytes(rgb), impl_->pixels);
}

}  // namespace quark
