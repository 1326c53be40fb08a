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

  /// The same in two halves. The first gives the arguments.
  Values open_region(const std::vector<Type>& argument_types);
  Region close_region(Values yields);
  bool is_in_region() const { return !open_regions_.empty(); }

  /// Ops and errors are from now on ascribed to that line, as a front end in another language
  /// needs.
  void ascribe_to(SourceLine line) { origin_ = line; }
  /// As "kernel 'gemm' (epilogue.cpp:12)", to begin an error message with.
  std::string describe(std::source_location where) const;

  Kernel finish() && { return std::move(kernel_); }

 private:
  Values new_values(const std::vector<Type>& types);

  Kernel kernel_;
  std::vector<Region> open_regions_;
  std::optional<SourceLine> origin_;
};

}  // namespace quark::ir
