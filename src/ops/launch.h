// From an op's fields to a launch of its kernel.
#pragma once

#include <functional>
#include <map>
#include <string_view>
#include <utility>
#include <vector>

#include "ir/target.h"
#include "lang/argument.h"
#include "ops/signature.h"
#include "runtime/built_kernels.h"
#include "runtime/device.h"

namespace quark::ops {

/// An op's fields, as its kernel sees them.
class Arguments : public lang::Arguments {
 public:
  Arguments(const Signature& signature, std::function<lang::Argument(std::string_view)> tensors,
            const std::map<std::string_view, int>& numbers)
      : lang::Arguments(std::move(tensors)), signature_(signature), numbers_(numbers) {}

  /// Outside the engine, these two are parameters of the kernel. A 1 is compiled in, since
  /// multiplying by it then costs nothing.
  lang::F32 scalar(std::string_view name) const;
  lang::I32 integer(std::string_view name) const;
  /// A bool or an enum, for each value of which there is a kernel.
  template <class T>
    requires std::same_as<T, bool> || std::is_enum_v<T>
  T option(std::string_view name) const {
    return signature_.get<T>(name, "that bool or enum");
  }

 private:
  const Signature& signature_;
  const std::map<std::string_view, int>& numbers_;
};

const ir::Target& target_of(const Queue& queue);

/// The row count or length to choose a configuration for, so that nearby ones share a kernel.
int size_class(const Queue& queue, int extent);

/// Of its elements. 0 if it is absent.
double bytes_of(const Tensor& tensor);

/// Submits the kernel that `body` builds, under the signature's name. Of its rules, only the shapes
/// count here, and those may leave out the last axes. Where `summary` is silent,
/// the label is that name, and the bytes are those of all the tensors.
void launch_variant(Queue& queue, const Signature& signature, const Variant& variant,
                    const Summary& summary, const std::function<void(const Arguments&)>& body);

/// The kernel is built once for each target, layout and `options`. `body` is a plain function so
/// that it can depend on nothing else.
template <class Options>
void launch(Queue& queue, const Signature& signature,
            void (*body)(const Arguments&, const Options&), const Options& options,
            const Summary& summary = {}) {
  launch_variant(queue, signature, Variant(std::pair(body, options)), summary,
                 [&](const Arguments& arguments) { body(arguments, options); });
}

inline void launch(Queue& queue, const Signature& signature, void (*body)(const Arguments&)) {
  launch_variant(queue, signature, Variant(body), {}, body);
}

/// Submits a valid op in the form that the queue's device runs.
template <class Op>
void dispatch(Queue& queue, const Op& op, void (*compute_on_host)(const Op&),
              void (*launch_kernel)(Queue&, const Op&)) {
  if (queue.device().info().target) {
    launch_kernel(queue, op);
  } else {
    queue.submit([op, compute_on_host] { compute_on_host(op); });
  }
}

}  // namespace quark::ops
