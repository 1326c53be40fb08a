#pragma once

#include <functional>
#include <source_location>
#include <string>
#include <vector>

#include "ir/kernel.h"

namespace quark::ir {

/// Appends ops to a kernel. It checks nothing: that is the verifier's job.
class Builder {
 public:
  Builder(std::string name, const Target& target);

  Kernel& kernel() { return kernel_; }

  Value add_parameter(Parameter parameter);

  Values emit(OpCode code, Values operands, const std::vector<Type>& result_types,
              Attributes attributes = {}, std::vector<Region> regions = {},
              std::source_location location = std::source_location::current());

  /// Takes in an op of a region that is then dropped.
  void append(Op op);

  /// Collects what `body` emits into a region. It gets the arguments and returns the yields.
  Region region(const std::vector<Type>& argument_types,
                const std::function<Values(const Values&)>& body);

  Kernel finish() && { return std::move(kernel_); }

 private:
  Values new_values(const std::vector<Type>& types);

  Kernel kernel_;
  std::vector<Region> open_regions_;
};

}  // namespace quark::ir
