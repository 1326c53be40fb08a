#include "runtime/device.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "ir/builder.h"
#include "ir/passes.h"
#include "runtime/transfer.h"
#include "support/errors.h"
#include "support/gpu.h"

namespace quark {
namespace {

using Floats = std::vector<float>;

/// Each of 32 threads stores its index.
std::shared_ptr<const ir::Kernel> counting_kernel(const ir::Target& target) {
  using enum ir::OpCode;
  ir::Builder builder("count", target);
  const ir::Value out = builder.add_parameter({.name = "out", .dtype = DType::kI32});
  const ir::Value thread = builder.emit(kThreadIndex, {}, {ir::Type::kI32})[0];
  const ir::Value address = builder.emit(kOffset, {out, thread}, {ir::Type::kGlobalPtr}, {4})[0];
  const ir::Value always = builder.emit(kConstant, {}, {ir::Type::kBool}, {1})[0];
  builder.emit(kStore, {address, always, thread}, {});
  auto kernel = std::make_shared<ir::Kernel>(std::move(builder).finish());
  ir::optimize(*kernel);
  return kernel;
}

TEST(OpenDevice, GivesEachDeviceItsTarget) {
  EXPECT_FALSE(open_device("cpu")->info().target);
  EXPECT_EQ(open_device("sim")->info().target, ir::Target::parse("sm_90a"));
  EXPECT_EQ(open_device("sim", "sm_80")->info().target, ir::Target::parse("sm_80"));
  EXPECT_EQ(open_device("auto")->info().id == "cpu", list_gpus().devices.empty());
}

TEST(OpenDevice, NamesWhatIsWrong) {
  for (const char* id : {"", "gpu", "cuda:", "cuda:-1", "cuda:1x", "cuda:99999999999"}) {
    EXPECT_REFUSED(open_device(id), "unknown device '" + std::string(id) + "': choose one of");
  }
  EXPECT_REFUSED(open_device("sim", "sm_75"), "unknown target 'sm_75'");
  EXPECT_REFUSED(open_device("cpu", "sm_80"), "target 'sm_80' needs a GPU or the device 'sim'");
}

TEST(ListDevices, ListsOnlyWhatOpens) {
  const DeviceList list = list_devices();
  EXPECT_EQ(std::ranges::count(list.devices, "cpu", &DeviceInfo::id), 1);
  for (const DeviceInfo& info : list.devices)
    EXPECT_EQ(open_device(info.id)->info().name, info.name);
}

TEST(CpuDevice, RunsARecordingEachTimeItsGraphIsLaunched) {
  const auto device = open_device("cpu");
  std::string order;
  Recording recording(device);
  recording.submit([&] { order += 'a'; });
  recording.submit([&] { order += 'b'; });
  const auto graph = device->instantiate(recording, {});
  EXPECT_EQ(order, "");
  const auto stream = device->create_stream();
  stream->launch(*graph);
  stream->launch(*graph);
  EXPECT_EQ(order, "abab");
  EXPECT_REFUSED(open_device("cpu")->create_stream()->launch(*graph), "another device's graph");
  EXPECT_REFUSED(stream->submit(Launch{}), "cannot launch kernels");
}

TEST(CpuDevice, ChecksTransfers) {
  const auto stream = open_device("cpu")->create_stream();
  const Tensor tensor = Tensor::empty(stream->device(), DType::kF32, {4});
  EXPECT_EQ(reinterpret_cast<uintptr_t>(tensor.address()) % 256, 0);
  std::vector<std::byte> bytes(8);
  EXPECT_REFUSED(stream->upload(tensor, bytes), "contiguous tensor of 8 bytes, but got f32 [4]");
  EXPECT_REFUSED(stream->download(bytes, tensor.slice(0, 0, 4, 2)), "with strides [2]");
  EXPECT_REFUSED(open_device("sim")->create_stream()->fill(tensor, {}), "another device's tensor");
}

TEST(CpuDevice, ReportsALackOfMemory) {
  const auto device = open_device("cpu");
  EXPECT_TRUE(test::throws<OutOfMemoryError>([&] { device->allocate(size_t{1} << 62); },
                                             "4611686018427387904 bytes"));
  EXPECT_EQ(device->allocated_bytes(), 0);
}

TEST(SimDevice, PoisonsNewMemory) {
  const auto stream = open_device("sim")->create_stream();
  for (const DType dtype : {DType::kF32, DType::kF16, DType::kBf16}) {
    EXPECT_TRUE(
        std::isnan(download_floats(*stream, Tensor::empty(stream->device(), dtype, {5}))[4]));
  }
}

TEST(SimDevice, GivesAKernelExactlyWhatItsArgumentsSpan) {
  const auto stream = open_device("sim")->create_stream();
  const auto kernel = counting_kernel(ir::Target::parse("sm_90a"));
  const Tensor out = make_zeros(*stream, DType::kI32, {40});
  stream->submit(Launch{kernel, {out.slice(0, 4, 36)}});
  EXPECT_EQ(download_floats(*stream, out.slice(0, 34, 37)), (Floats{30, 31, 0}));

  EXPECT_TRUE(test::throws<KernelError>(
      [&] { stream->submit(Launch{kernel, {out.slice(0, 4, 35)}}); }, "kernel 'count'"));
  EXPECT_REFUSED(stream->submit(Launch{kernel, {}}), "takes 1 arguments, but got 0");
  EXPECT_REFUSED(stream->submit(Launch{kernel, {Tensor()}}), "argument 'out' of kernel 'count'");
  EXPECT_REFUSED(stream->submit([] {}), "runs only kernels");
}

TEST(OfflineDevice, HandsOutAddressesWithoutMemory) {
  const auto stream = open_offline_device(ir::Target::parse("sm_80"))->create_stream();
  const Tensor small = make_tensor(*stream, DType::kBf16, {3}, Floats{1, 2, 3});
  const Tensor huge = make_zeros(*stream, DType::kU8, {int64_t{1} << 40});
  EXPECT_EQ(huge.address() - small.address(), 256);
  EXPECT_EQ(stream->device().allocated_bytes(), (size_t{1} << 40) + 6);
  EXPECT_REFUSED(download_floats(*stream, small), "holds no data");
}

}  // namespace
}  // namespace quark
