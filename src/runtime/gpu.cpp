#include "runtime/gpu.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <mutex>
#include <set>

#include "core/check.h"
#include "core/fork.h"
#include "core/parallel.h"
#include "ir/kernel.h"

namespace quark::gpu {
namespace {

constexpr int kNever = -1;
std::atomic<int> started_at = kNever;  // A count of forks.

}  // namespace

void mark_started() { started_at = fork_count(); }

bool is_inherited() { return started_at != kNever && started_at != fork_count(); }

void require_own() {
  if (is_inherited()) throw ForkError("the GPU was opened");
}

const Launch& launch_of(const Command& command) {
  const auto* launch = std::get_if<Launch>(&command);
  if (launch == nullptr) fail("a GPU runs kernels, and was given a host task");
  const ir::Kernel& kernel = *launch->kernel;
  require(launch->arguments.size() == kernel.parameters.size(),
          "kernel '{}' takes {} tensors, got {}", kernel.name, kernel.parameters.size(),
          launch->arguments.size());
  return *launch;
}

void compile_all(const std::vector<Command>& commands, const Progress& progress,
                 const std::function<void(const KernelPointer&)>& compile) {
  std::set<KernelPointer> distinct;
  for (const Command& command : commands) distinct.insert(launch_of(command).kernel);
  const std::vector kernels(distinct.begin(), distinct.end());
  std::mutex reporting;
  int64_t done = 0;
  parallel_for(std::ssize(kernels), [&](int64_t i) {
    compile(kernels[i]);
    const std::scoped_lock lock(reporting);
    if (progress) progress("Compiling kernels", ++done, std::ssize(kernels));
  });
}

void check_transfer(const Tensor& tensor, size_t bytes) {
  if (tensor.is_contiguous() && tensor.span_bytes() == bytes) return;
  fail("a transfer of {} bytes needs a contiguous tensor of that size, got {}", bytes,
       to_string(tensor));
}

void copy_on_host(std::byte* to, const std::byte* from, size_t bytes) {
  constexpr size_t kShare = size_t{512} << 10;
  parallel_for(static_cast<int64_t>(ceil_div(bytes, kShare)), [&](int64_t share) {
    const size_t start = share * kShare;
    std::memcpy(to + start, from + start, std::min(kShare, bytes - start));
  });
}

}  // namespace quark::gpu
