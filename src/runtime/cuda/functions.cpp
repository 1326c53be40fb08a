#include "runtime/cuda/functions.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "codegen/ptx/emit.h"
#include "core/check.h"
#include "platform/environment.h"

namespace quark::cuda {
namespace {

std::optional<std::filesystem::path> cache_folder() {
  const std::optional<std::filesystem::path> root = platform::cache_directory();
  return root ? std::optional(*root / "kernels") : std::nullopt;
}

/// Loading PTX would compile it too, but only the linker hands the machine code back.
std::string compile(const Context& context, const std::string& name, std::string ptx) {
  std::string log(4096, '\0');
  std::array<int, 2> options = {kErrorLog, kErrorLogSize};
  std::array values = {static_cast<void*>(log.data()), std::bit_cast<void*>(log.size() - 1)};

  LinkHandle handle = nullptr;
  driver().create_link(options.size(), options.data(), values.data(), &handle);
  const auto link = context.own(handle, driver().destroy_link);
  try {
    driver().add_to_link(handle, kPtxInput, ptx.data(), ptx.size() + 1, name.c_str(), 0, nullptr,
                         nullptr);
    void* binary = nullptr;
    size_t size = 0;
    driver().complete_link(handle, &binary, &size);
    return {static_cast<const char*>(binary), size};
  } catch (const DeviceError& error) {
    std::ranges::replace(log, '\n', ' ');
    fail<DeviceError>("the driver cannot compile kernel '{}': {} {}", name, error.what(),
                      log.c_str());
  }
}

}  // namespace

Functions::Functions(std::shared_ptr<const Context> context, const std::string& card)
    : context_(std::move(context)),
      cache_(cache_folder(), fmt::format("CUDA {} on {}", driver_version(), card)) {}

FunctionHandle Functions::get(const std::shared_ptr<const ir::Kernel>& kernel) {
  return loaded_.get(kernel, [&] { return load(*kernel); }).function;
}

void Functions::pin(const std::shared_ptr<const ir::Kernel>& kernel) {
  const std::scoped_lock lock(mutex_);
  pinned_.insert(kernel);
}

void Functions::unload_unused() {
  std::vector<Loaded> unused = loaded_.take_unused();
  if (unused.empty()) return;
  // The driver lets running kernels end. Waiting for the context would break other threads'
  // captures, and so might unloading, in any other mode.
  int mode = kRelaxedCapture;
  driver().exchange_capture_mode(&mode);
  unused.clear();
  driver().exchange_capture_mode(&mode);
}

Functions::Loaded Functions::load(const ir::Kernel& kernel) const {
  const Context::Scope scope(*context_);
  const std::string ptx = ptx::emit(kernel);
  const std::string binary =
      cache_.get(kernel.name, ptx, [&] { return compile(*context_, kernel.name, ptx); });

  ModuleHandle module = nullptr;
  driver().load_module(&module, binary.data());
  Loaded loaded{context_->own(module, driver().unload_module)};
  driver().module_function(&loaded.function, module, kernel.name.c_str());
  if (kernel.shared_bytes > 0) {
    driver().set_function_attribute(loaded.function, kMaxDynamicSharedBytes, kernel.shared_bytes);
    // Kernels can overlap on a multiprocessor only if they split its cache alike.
    driver().set_function_attribute(loaded.function, kSharedMemoryCarveout, 100);
  }
  return loaded;
}

}  // namespace quark::cuda
