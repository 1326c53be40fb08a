#include "quark/lang/rows.h"

#include "kernels/rows/kernel.h"
#include "ops/user/launch.h"
#include "ops/validate.h"

namespace quark::lang {

using kernels::kInfinity;

/// Within `Row`, its own `max` hides this one.
static F32 larger(F32 a, F32 b) { return max(a, b); }

F32 Row::sum(const Terms& terms) const {
  return kernel_.sum([&](const RowPart& part) { return part.masked(terms(part), 0); });
}

F32 Row::max(const Terms& terms) const {
  Elements own(1, F32(-kInfinity));
  kernel_.sweep(carry(own), [&](const RowPart& part) {
    for (const F32 value : part.masked(terms(part), -kInfinity)) own[0] = larger(own[0], value);
  });
  const auto over_lanes = [](const Elements& x, int lanes) {
    return Elements(1, max_over_lanes(x[0], lanes));
  };
  return kernel_.reduce(own, {over_lanes, {-kInfinity}})[0];
}

void Row::finish(const std::function<void(const RowPart&)>& body) const {
  kernel_.last_sweep(body);
}

Bool Row::is_leader() const { return kernel_.is_leader(); }

void for_each_row(const RowTensors& tensors, const std::function<void(const Row&)>& body,
                  Location where) {
  expect(!tensors.inputs.empty(), where, "a loop over rows needs an input");
  const auto choose = [&](const ops::UserLaunch& launch) -> ops::SkeletonPlan {
    const Tensor first = launch.tensor_of(tensors.inputs.front());
    require(static_cast<bool>(first), "rows: the first input is required");
    ops::Operand("rows", tensors.inputs.front().name, first).shape({ops::kAny, ops::kAny});
    const auto checked = [&](const Argument& argument, int64_t rows) {
      Tensor tensor = launch.tensor_of(argument);
      if (tensor.rank() == 1) tensor = tensor.reshape({1, tensor.extent(0)});
      ops::Operand("rows", argument.name, tensor).shape({rows, first.extent(1)}).contiguous(1);
      return tensor;
    };
    std::vector<Tensor> inputs;
    std::vector<Tensor> others;
    for (const Argument& input : tensors.inputs)
      ops::Operand("rows", input.name, inputs.emplace_back(checked(input, ops::kAny)))
          .divides_rows(first.extent(0));
    for (const Argument& output : tensors.outputs)
      others.push_back(checked(output, first.extent(0)));
    for (const Argument& table : tensors.tables) others.push_back(checked(table, ops::kAny));
    for (const Argument& vector : tensors.vectors) {
      const Tensor tensor = launch.tensor_of(vector);
      ops::Operand("rows", vector.name, tensor).shape({first.extent(0)});
    }
    if (first.element_count() == 0) return {.plan = Variant(0), .has_work = false};
    return {Variant(kernels::RowLayout::choose({launch.signature.op, inputs, others}, target()))};
  };
  ops::run_skeleton(where, choose, [&](const std::any& layout, const ops::Arguments&) {
    std::vector<Argument> inputs;
    for (const Argument& input : tensors.inputs) {
      if (input) inputs.push_back(as_matrix(input, where));
    }
    kernels::RowKernel kernel(std::any_cast<const kernels::RowLayout&>(layout), inputs);
    kernel.for_each_row([&](I32 row) {
      const int before = kernel.last_sweeps();
      body(Row(kernel, min(row, inputs.front().size(0) - 1)));
      expect(kernel.last_sweeps() == before + 1, where, "a row needs one call of `finish`");
    });
  });
}

}  // namespace quark::lang
