#include "bindings.h"
#include "ops/user/launch.h"
#include "quark/core/error.h"

namespace quark::python {
namespace {

/// Paths in a message need not be UTF-8.
void raise(const char* type, const Error& error) {
  const nb::object text = nb::steal(PyUnicode_DecodeFSDefault(error.what()));
  const nb::object kind = nb::module_::import_("quark.errors").attr(type);
  PyErr_SetObject(kind.ptr(), text.ptr());
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const ops::Planned&) {
    PyErr_SetNone(PyExc_GeneratorExit);  // It passes a user's `except Exception`.
  } catch (const InputError& error) {
    raise("InputError", error);
  } catch (const OutOfMemoryError& error) {
    raise("OutOfMemoryError", error);
  } catch (const DeviceError& error) {
    raise("DeviceError", error);
  } catch (const NonFiniteError& error) {
    raise("NonFiniteError", error);
  } catch (const KernelError& error) {
    raise("KernelError", error);
  } catch (const Error& error) {
    raise("InternalError", error);
  }
}

}  // namespace

std::pair<int, int> dlpack_device(std::string_view id) {
  constexpr std::string_view kCuda = "cuda:";
  if (!id.starts_with(kCuda)) return {nb::device::cpu::value, 0};
  return {nb::device::cuda::value, std::stoi(std::string(id.substr(kCuda.size())))};
}

}  // namespace quark::python

NB_MODULE(_native, module) {
  using namespace quark::python;
  // A daemon thread may hold objects at exit, through no fault of this module's.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  module.attr("version") = QUARK_VERSION;
  bind_engine(module);
  bind_site(module);
  bind_tensors(module);
  bind_ops(module);
  bind_replay(module);
  bind_language(module);
  bind_user_kernels(module);
}
