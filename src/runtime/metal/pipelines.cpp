#include "runtime/metal/pipelines.h"

#include "codegen/msl/emit.h"
#include "core/check.h"
#include "runtime/metal/api.h"

namespace quark::metal {

Object Pipelines::get(const gpu::KernelPointer& kernel) {
  compiled_.take_unused();  // Work in flight holds its own pipelines.
  return compiled_.get(kernel, [&] { return compile(*kernel); });
}

Object Pipelines::compile(const ir::Kernel& kernel) const {
  const AutoreleasePool pool;
  Id error = nullptr;
  // A success may set the error too, to a warning.
  const auto made = [&](Id object) {
    if (object == nullptr)
      fail<DeviceError>("Metal cannot compile kernel '{}': {}", kernel.name, describe_error(error));
    error = nullptr;
    return Object::adopt(object);
  };

  const Object options = made(api().create(entry_points().class_named("MTLCompileOptions")));
  api().set_language_version(options.get(), kLanguageVersion31);
  api().set_fast_math(options.get(), false);  // Kernels count on infinities.
  const Object library =
      made(api().new_library(gpu_.get(), string_from(msl::emit(kernel)), options.get(), &error));
  const Object function =
      made(api().new_function(library.get(), string_from(msl::function_name(kernel))));
  Object pipeline = made(api().new_pipeline(gpu_.get(), function.get(), &error));

  const UInteger width = api().simd_width(pipeline.get());
  const UInteger threads = api().max_threads(pipeline.get());
  require<DeviceError>(
      width == ir::kWarpSize && std::cmp_greater_equal(threads, kernel.geometry.threads),
      "kernel '{}' needs {} threads in SIMD groups of {}, but Metal gives it {} in groups of {}",
      kernel.name, kernel.geometry.threads, ir::kWarpSize, threads, width);
  return pipeline;
}

}  // namespace quark::metal
