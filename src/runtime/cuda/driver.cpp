#include "runtime/cuda/driver.h"

#include "core/check.h"
#include "core/fork.h"
#include "platform/library.h"

namespace quark::cuda {
namespace {

const platform::Library& library() {
  static const platform::Library loaded = [] {
    std::string why;
    const std::optional<platform::Library> opened =
        platform::Library::open(platform::cuda_driver_name(), why);
    if (!opened) fail("no NVIDIA driver was found ({})", why);
    return *opened;
  }();
  return loaded;
}

std::string reason_for(Result result) {
  const char* text = nullptr;
  Entry<Result, const char**>("cuGetErrorString").attempt(result, &text);
  return fmt::format("{} (CUDA error {})", text != nullptr ? text : "unknown error", result);
}

}  // namespace

void check(Result result, std::string_view call) {
  if (result == 0) return;
  gpu::require_own();
  if (result == kOutOfMemory) fail<OutOfMemoryError>("the GPU ran out of memory in {}", call);
  fail<DeviceError>("{} failed: {}", call, reason_for(result));
}

void* find_entry(const char* name) { return library().symbol(name); }

const Driver& driver() {
  static const Driver started = [] {
    const Driver entries;
    const Result result = entries.init.attempt(0);
    if (result == kNotInitialized && fork_count() > 0) throw ForkError("CUDA was started");
    if (result != 0) {
      fail("the NVIDIA driver did not start: {}{}", reason_for(result),
           result == kNotInitialized ? ", as happens in a process forked from one that used CUDA"
                                     : "");
    }
    gpu::mark_started();
    return entries;
  }();
  return started;
}

int driver_version() {
  int version = 0;
  driver().version(&version);
  return version;
}

}  // namespace quark::cuda
