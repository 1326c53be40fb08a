#include <nanobind/stl/unique_ptr.h>

#include "op_makers.h"
#include "ops/runtime_state.h"
#include "quark/ops/copy.h"
#include "quark/ops/moe.h"
#include "quark/ops/nvfp4.h"
#include "tuning/cache.h"
#include "tuning/op_tuner.h"

namespace quark::python {
namespace {

using namespace ops;

/// A runtime's ops, in the configurations that tuning has found.
class Dispatcher {
 public:
  explicit Dispatcher(Runtime runtime)
      : runtime_(std::move(runtime)), choices_(tuning::read_choices(state().device->info())) {}

  void run(const BoundOp& op) const {
    std::vector<Command> commands = commands_of(op, std::bind_front(&Pool::empty, state().pool));
    const auto lock = state().lock();
    for (Command& command : commands) state().stream->submit(std::move(command));
  }

  /// On another library's stream, with scratch memory from its `empty(dtype, shape)`.
  void run_on(const BoundOp& op, uintptr_t stream, nb::handle empty) const {
    const nb::gil_scoped_release released;
    std::vector<Command> commands = commands_of(op, scratch_from(empty));
    const std::unique_ptr<Queue> queue = state().device->adopt_stream(stream);
    const auto lock = state().lock();
    for (Command& command : commands) queue->submit(std::move(command));
  }

  void record_with(const BoundOp& op, Recording& recording, nb::handle empty) const {
    const nb::gil_scoped_release released;
    for (Command& command : commands_of(op, scratch_from(empty)))
      recording.submit(std::move(command));
  }

  /// An op that reads a weight early cannot know that the op before does not write it.
  void record(const BoundOp& op, Recording& recording, bool reads_early) const {
    for (Command& command : commands_of(op, std::bind_front(&Pool::empty, state().pool))) {
      if (auto* const launch = std::get_if<Launch>(&command)) launch->allows_pdl = !reads_early;
      recording.submit(std::move(command));
    }
  }

  /// Empty if the op has nothing to choose.
  std::string problem_of(const BoundOp& op) const {
    std::string problem;
    const tuning::Chooser observer(
        [&](const tuning::SearchSpace& space) { problem += space.problem; });
    Recording unused(state().device);
    QueueAdapter dynamic(unused, {.has_dynamic_shapes = true});
    op.submit(dynamic);
    return problem;
  }

  void tune(const BoundOp& op, const std::vector<Tensor>& outputs) {
    const auto lock = state().lock();
    const auto submit_to = [&](Queue& queue) {
      QueueAdapter dynamic(queue, {.has_dynamic_shapes = true});
      op.submit(dynamic);
    };
    const tuning::Choices found = tuning::tune_op(*state().stream, submit_to, outputs);
    for (const auto& [problem, choice] : found) choices_[problem] = choice;
    tuning::write_choices(state().device->info(), found);
  }

  std::unique_ptr<Recording> start_recording() const {
    return std::make_unique<Recording>(state().device);
  }
  std::unique_ptr<Graph> instantiate(const Recording& recording) const {
    return state().device->instantiate(recording, {});
  }

  void replay(const Graph& graph) const {
    const auto lock = state().lock();
    state().stream->launch(graph);
  }

 private:
  Runtime::Impl& state() const { return runtime_.impl(); }

  static std::function<Tensor(DType, Shape)> scratch_from(nb::handle empty) {
    return [empty](DType dtype, const Shape& shape) {
      const nb::gil_scoped_acquire acquired;
      return nb::cast<Tensor>(empty(name_of(dtype), shape));
    };
  }

  /// It holds no lock while the op builds its kernels, since that may run a user's Python.
  std::vector<Command> commands_of(const BoundOp& op,
                                   const std::function<Tensor(DType, Shape)>& scratch) const {
    const tuning::Chooser tuned([&](const tuning::SearchSpace& space) {
      const auto lock = state().lock();
      const auto found = choices_.find(tuning::lone_problem(space));
      if (found != choices_.end()) space.apply_if_valid(found->second);
    });
    Recording recording(state().device);
    QueueAdapter queue(recording, {scratch, /*has_dynamic_shapes=*/true});
    op.submit(queue);
    return recording.commands();
  }

  Runtime runtime_;
  tuning::Choices choices_;  // The runtime's lock guards it.
};

}  // namespace

void bind_ops(nb::module_& module) {
  nb::enum_<Activation>(module, "Activation")
      .value("none", Activation::kNone)
      .value("relu", Activation::kRelu)
      .value("silu", Activation::kSilu)
      .value("soft_clamp", Activation::kSoftClamp)
      .value("gelu", Activation::kGelu)
      .value("exact_gelu", Activation::kExactGelu)
      .value("sigmoid", Activation::kSigmoid)
      .value("tanh", Activation::kTanh);
  nb::enum_<Routing>(module, "Routing")
      .value("correct", Routing::kCorrect)
      .value("balanced", Routing::kBalanced)
      .value("shared_experts", Routing::kSharedExperts);
  nb::enum_<Operator>(module, "Operator")
      .value("add", Operator::kAdd)
      .value("subtract", Operator::kSubtract)
      .value("multiply", Operator::kMultiply)
      .value("divide", Operator::kDivide);
  const nb::class_<BoundOp> op(module, "Op");
  const nb::class_<Recording> recording(module, "Recording");
  const nb::class_<Graph> graph(module, "Graph");
  module.attr("ops") = op_makers();
  module.attr("signatures") = op_signatures();
  module.def("groups_shape", GroupByExpert::groups_shape);
  module.def("swizzled_size", Nvfp4::swizzled_size);

  nb::class_<Dispatcher>(module, "Dispatcher")
      .def(nb::init<Runtime>())
      .def("run", &Dispatcher::run, WithoutGil())
      .def("run_on", &Dispatcher::run_on)
      .def("record", &Dispatcher::record, WithoutGil())
      .def("record_with", &Dispatcher::record_with)
      .def("problem_of", &Dispatcher::problem_of, WithoutGil())
      .def("tune", &Dispatcher::tune, WithoutGil())
      .def("start_recording", &Dispatcher::start_recording)
      .def("instantiate", &Dispatcher::instantiate, WithoutGil())
      .def("replay", &Dispatcher::replay, WithoutGil());
}

}  // namespace quark::python
