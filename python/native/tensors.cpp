#include <nanobind/stl/pair.h>

#include <algorithm>
#include <array>
#include <bit>
#include <optional>

#include "bindings.h"
#include "core/check.h"
#include "ops/runtime_state.h"

namespace quark::python {
namespace {

using Code = nb::dlpack::dtype_code;
using HostArray = nb::ndarray<nb::c_contig, nb::device::cpu>;

constexpr auto kCodes =
    std::to_array<std::pair<DType, Code>>({{DType::kF32, Code::Float},
                                           {DType::kF16, Code::Float},
                                           {DType::kBf16, Code::Bfloat},
                                           {DType::kI32, Code::Int},
                                           {DType::kU8, Code::UInt},
                                           {DType::kI8, Code::Int},
                                           {DType::kE4m3, Code::Float8_E4M3FN}});

nb::dlpack::dtype dlpack_type(DType dtype) {
  const Code code = std::ranges::find(kCodes, dtype, &std::pair<DType, Code>::first)->second;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * size_of(dtype)), 1};
}

DType type_of(const nb::dlpack::dtype& foreign) {
  for (const auto& [dtype, code] : kCodes) {
    if (dlpack_type(dtype) == foreign) return dtype;
  }
  fail(
      "a tensor must be f32, f16, bf16, e4m3, i32 or u8, but this one's DLPack type has the code "
      "{} and {} bits",
      foreign.code, foreign.bits);
}

/// For destructors, which may run with or without the GIL.
template <class Wait>
void wait_quietly(const Wait& wait) {
  std::optional<nb::gil_scoped_release> released;
  if (PyGILState_Check() != 0) released.emplace();
  try {
    wait();
  } catch (const DeviceError&) {  // The next call that waits reports it.
  }
}

/// Holds another library's memory until the work that may use it is done.
struct Borrowed {
  ~Borrowed() {
    wait_quietly([&] { runtime.impl().stream->mark()->synchronize(); });
  }

  Runtime runtime;
  nb::ndarray<> array;
};

/// Holds memory that another library may be using, on any of its streams.
struct Lent {
  ~Lent() {
    wait_quietly([&] { tensor.device().synchronize(); });
  }

  Tensor tensor;
};

Tensor view_of(const Runtime& runtime, void* address, DType dtype, Shape shape, Shape strides,
               std::shared_ptr<const void> owner) {
  require(std::ranges::none_of(strides, [](int64_t stride) { return stride < 0; }),
          "a tensor's strides cannot be negative, but are {}", to_string(strides));
  require(reinterpret_cast<uintptr_t>(address) % size_of(dtype) == 0,
          "a tensor's address must be a multiple of its elements' size");
  const int64_t count = element_count(shape);
  const int64_t span = count == 0 ? 0 : offset_of(count - 1, shape, strides) + 1;
  return Tensor::wrap(*runtime.impl().device, dtype, {span}, address, std::move(owner))
      .strided(std::move(shape), std::move(strides));
}

Tensor borrow(const Runtime& runtime, const nb::ndarray<>& array) {
  return view_of(runtime, array.data(), type_of(array.dtype()),
                 {array.shape_ptr(), array.shape_ptr() + array.ndim()},
                 {array.stride_ptr(), array.stride_ptr() + array.ndim()},
                 std::make_shared<Borrowed>(runtime, array));
}

/// The caller keeps the memory alive, and orders the work on it.
Tensor wrap(const Runtime& runtime, uintptr_t address, std::string_view dtype, Shape shape,
            Shape strides) {
  return view_of(runtime, std::bit_cast<void*>(address), type_named(dtype), std::move(shape),
                 std::move(strides), {});
}

nb::ndarray<> lend(const Tensor& tensor) {
  const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
  const auto [type, number] = dlpack_device(tensor.device().info().id);
  return {tensor.address(),
          shape.size(),
          shape.data(),
          keeping(std::make_unique<Lent>(tensor)),
          tensor.strides().data(),
          dlpack_type(tensor.dtype()),
          type,
          number};
}

template <class Call>
void on_stream(const Runtime& runtime, const Call& call) {
  const nb::gil_scoped_release released;
  const auto lock = runtime.impl().lock();
  call(*runtime.impl().stream);
}

}  // namespace

DType type_named(std::string_view name) {
  for (const auto& [dtype, code] : kCodes) {
    if (name_of(dtype) == name) return dtype;
  }
  fail("there is no dtype '{}'", name);
}

void bind_tensors(nb::module_& module) {
  nb::class_<Tensor>(module, "Tensor")
      .def("dtype", [](const Tensor& tensor) { return name_of(tensor.dtype()); })
      .def("shape", &Tensor::shape)
      .def("strides", &Tensor::strides)
      .def("address",
           [](const Tensor& tensor) { return reinterpret_cast<uintptr_t>(tensor.address()); })
      .def("span_bytes", &Tensor::span_bytes)
      .def("is_contiguous", &Tensor::is_contiguous)
      .def("slice", &Tensor::slice)
      .def("select", &Tensor::select)
      .def("reshape", &Tensor::reshape)
      .def("permute", &Tensor::permute)
      .def("strided", &Tensor::strided)
      .def("capsule", lend);

  nb::class_<Runtime>(module, "Runtime")
      .def(nb::init<std::string_view>(), WithoutGil())
      .def("device", &Runtime::device)
      .def("dlpack_device", [](const Runtime& runtime) { return dlpack_device(runtime.device()); })
      .def("stream", [](const Runtime& runtime) { return runtime.impl().stream->native_handle(); })
      .def(
          "empty",
          [](Runtime& runtime, std::string_view dtype, Shape shape) {
            return runtime.empty(type_named(dtype), std::move(shape));
          },
          WithoutGil())
      .def("borrow", borrow)
      .def("wrap", wrap)
      .def("upload",
           [](const Runtime& runtime, const Tensor& to,
              const nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>& from) {
             const std::span bytes(static_cast<const std::byte*>(from.data()), from.nbytes());
             on_stream(runtime, [&](Stream& stream) { stream.upload(to, bytes); });
           })
      .def("download",
           [](const Runtime& runtime, const HostArray& to, const Tensor& from) {
             const std::span bytes(static_cast<std::byte*>(to.data()), to.nbytes());
             on_stream(runtime, [&](Stream& stream) { stream.download(bytes, from); });
           })
      .def("precede",
           [](const Runtime& runtime, uintptr_t other) {
             on_stream(runtime, [&](Stream& stream) { stream.precede(other); });
           })
      .def("synchronize", &Runtime::synchronize, WithoutGil());
}

}  // namespace quark::python
