// One call of a kernel of `quark.lang`, as an op.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>

#include "codegen/msl/emit.h"
#include "codegen/ptx/emit.h"
#include "ir/printer.h"
#include "op_makers.h"
#include "ops/user/launch.h"
#include "ops/validate.h"
#include "tuning/search_space.h"

namespace quark::python {
namespace {

/// A name, a value and a rule.
using Operand = std::tuple<std::string, std::variant<Tensor, int, float>, std::string>;
using Choice = std::pair<std::string, std::vector<int>>;

struct KernelCall {
  using Launcher = std::function<void(const ops::Signature&, const Variant&,
                                      const std::function<void(const ops::Arguments&)>&)>;

  ops::Signature signature() const {
    ops::Signature made{.op = name, .dynamic = dynamic};
    for (const auto& [key, value, rule] : operands)
      std::visit([&, &field = key,
                  &text = rule](const auto& own) { made.fields.emplace_back(field, own, text); },
                 value);
    return made;
  }

  /// Each knob's first choice is its default.
  std::vector<int> choose() const {
    std::vector<int> chosen(choices.size());
    if (choices.empty()) return chosen;
    tuning::SearchSpace space{.problem = problem};
    for (size_t i = 0; i < choices.size(); ++i)
      space.knobs.push_back({choices[i].first, &chosen[i], choices[i].second});
    space.is_valid = [] { return true; };
    space.cost = [&] {
      double changes = 0;
      for (size_t i = 0; i < chosen.size(); ++i)
        changes += chosen[i] == choices[i].second.front() ? 0 : 1;
      return changes;
    };
    space.choose();
    return chosen;
  }

  void launch_by(const Launcher& launcher) const {
    const std::vector<int> chosen = choose();
    launcher(
        signature(), Variant(std::pair(identity, chosen)), [&](const ops::Arguments& arguments) {
          const nb::gil_scoped_acquire acquired;
          nb::dict given;
          for (const auto& [key, value, rule] : operands) {
            given[key.c_str()] = std::holds_alternative<Tensor>(value) ? nb::cast(arguments[key])
                                 : std::holds_alternative<int>(value)
                                     ? nb::cast(arguments.integer(key).ir())
                                     : nb::cast(arguments.scalar(key).ir());
          }
          trace(given, chosen);
        });
  }

  /// Returns whether it has work.
  bool check(const Queue& queue) const {
    const ops::Signature all = signature();
    const ops::Validator validator(queue, all);
    bool has_outputs = false;
    for (const ops::Field& field : all.fields) {
      const ops::Rule rule(field.rule);
      has_outputs = has_outputs || rule.has("out");
      for (const ops::Field& other : all.fields) {
        if (!rule.has("out") || &other == &field || other.tensor() == nullptr) continue;
        const Tensor& own = *field.tensor();
        const Tensor& theirs = *other.tensor();
        const bool is_same = own.address() == theirs.address() && own.dtype() == theirs.dtype() &&
                             own.shape() == theirs.shape() && own.strides() == theirs.strides();
        if (!is_same || !rule.has("in_place")) validator(field.name).apart_from(other.name, theirs);
      }
    }
    return !has_outputs || validator.has_work();
  }

  std::string name;
  int64_t identity;     // Of the function and its constants.
  std::string problem;  // What tuning remembers its choices by.
  std::vector<Operand> operands;
  std::string dynamic;
  std::vector<Choice> choices;
  nb::callable trace;
};

void submit_call(Queue& queue, const std::any& op) {
  const auto& call = std::any_cast<const KernelCall&>(op);
  if (call.check(queue)) call.launch_by(std::bind_front(ops::launch_user_kernel, std::ref(queue)));
}

std::string source_of(const BoundOp& op, std::string_view target, std::string_view language) {
  std::string text;
  std::any_cast<const KernelCall&>(op.op).launch_by([&](const auto&... given) {
    for (const Command& command : ops::build_user_kernel(ir::Target::parse(target), given...)) {
      const ir::Kernel& kernel = *std::get<Launch>(command).kernel;
      text += language == "ptx"   ? ptx::emit(kernel)
              : language == "msl" ? msl::emit(kernel)
                                  : ir::print(kernel);
    }
  });
  return text;
}

}  // namespace

void bind_user_kernels(nb::module_& module) {
  module.def("kernel_call", [](std::string name, int64_t identity, std::string problem,
                               std::vector<Operand> operands, std::string dynamic,
                               std::vector<Choice> choices, nb::callable trace) {
    return BoundOp{KernelCall{std::move(name), identity, std::move(problem), std::move(operands),
                              std::move(dynamic), std::move(choices), std::move(trace)},
                   submit_call};
  });
  module.def("kernel_source", source_of, WithoutGil());
}

}  // namespace quark::python
