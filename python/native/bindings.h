// The extension module `quark._native`. It only carries calls across: what users meet, and the
// checks of their types, are in python/quark.
//
// Every call that can wait lets go of the GIL before it takes a lock, since whoever holds that lock
// may need the GIL to free a borrowed array.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <memory>
#include <string_view>
#include <utility>

#include "quark/core/dtype.h"

namespace quark::python {

namespace nb = nanobind;

using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

/// An array's owner, which holds `value` until the array is gone.
template <class T>
nb::capsule keeping(T value) {
  return {new T(std::move(value)), [](void* kept) noexcept { delete static_cast<T*>(kept); }};
}

/// DLPack's type and number of a device such as "cuda:1". The simulator's memory is the host's.
std::pair<int, int> dlpack_device(std::string_view id);

DType type_named(std::string_view name);

void bind_engine(nb::module_& module);
void bind_site(nb::module_& module);
void bind_tensors(nb::module_& module);
void bind_ops(nb::module_& module);
void bind_replay(nb::module_& module);
void bind_language(nb::module_& module);
void bind_user_kernels(nb::module_& module);

}  // namespace quark::python
