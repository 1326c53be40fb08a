// From an op's tensors to a launch of its kernel.
#pragma once

#include <algorithm>
#include <functional>
#include <mutex>
#include <string_view>
#include <utility>
#include <vector>

#include "ir/target.h"
#include "lang/argument.h"
#include "runtime/stream.h"

namespace quark::ops {

using lang::Arguments;

template <class Options>
using KernelBody = void (*)(const Arguments&, const Options&);

struct NoOptions {
  bool operator==(const NoOptions&) const = default;
};

const ir::Target& target_of(const Queue& queue);

/// Of its elements. 0 if it is absent.
double bytes_of(const Tensor& tensor);

/// What `launch` is built on. `variant` tells apart the kernels of one name and layout.
void launch_variant(Queue& queue, std::string_view name, int64_t variant, NamedTensors tensors,
                    const Summary& summary, const std::function<void(const Arguments&)>& body);

/// Submits the kernel that `body` builds, which is built once for each target, layout and options.
/// `body` is a plain function so that it can depend on nothing else. `name` is its alone. Where
/// `summary` is silent, the label is the name, and the bytes are those of all the tensors.
template <class Options>
void launch(Queue& queue, std::string_view name, KernelBody<Options> body, const Options& options,
            NamedTensors tensors, const Summary& summary = {}) {
  static std::mutex mutex;
  static std::vector<Options> seen;
  std::unique_lock lock(mutex);
  const int64_t variant = std::ranges::find(seen, options) - seen.begin();
  if (variant == std::ssize(seen)) seen.push_back(options);
  lock.unlock();
  launch_variant(queue, name, variant, tensors, summary,
                 [&](const Arguments& arguments) { body(arguments, options); });
}

}  // namespace quark::ops
