// Ops are made from keywords, which are the names of their structs' fields.
#include <nanobind/stl/unique_ptr.h>

#include <map>
#include <variant>

#include "bindings.h"
#include "engine/op_tuner.h"
#include "engine/tuning_cache.h"
#include "ops/attention/attention.h"
#include "ops/conv/conv.h"
#include "ops/copy/copy.h"
#include "ops/gemm/gemm.h"
#include "ops/noise/noise.h"
#include "ops/norm/norm.h"
#include "ops/pages/pages.h"
#include "ops/pixels/pixels.h"
#include "ops/qkv/qkv.h"
#include "ops/runtime_state.h"

namespace quark::python {
namespace {

using namespace ops;

struct BoundOp {
  std::function<void(Queue&)> submit;
};

template <class Op>
using Fields =
    std::map<std::string, std::variant<Tensor Op::*, Activation Op::*, Operator Op::*, bool Op::*,
                                       int Op::*, float Op::*, double Op::*>>;

template <class Op>
void bind_op(nb::dict& makers, const char* name, Fields<Op> fields) {
  makers[name] = nb::cpp_function([fields = std::move(fields)](const nb::kwargs& operands) {
    Op op;
    for (const auto& [key, value] : operands) {
      const auto assign = [&, given = value]<class T>(T Op::* field) {
        op.*field = nb::cast<T>(given);
      };
      std::visit(assign, fields.at(nb::cast<std::string>(key)));
    }
    return BoundOp{[op](Queue& queue) { run(queue, op); }};
  });
}

nb::dict op_makers() {
  nb::dict makers;
  bind_op<Attention>(makers, "attention",
                     {{"queries", &Attention::queries},
                      {"keys", &Attention::keys},
                      {"values", &Attention::values},
                      {"segments", &Attention::segments},
                      {"scale", &Attention::scale},
                      {"out", &Attention::out}});
  bind_op<CellsToPixels>(makers, "cells_to_pixels",
                         {{"cells", &CellsToPixels::cells}, {"pixels", &CellsToPixels::pixels}});
  bind_op<Combine>(
      makers, "combine",
      {{"a", &Combine::a}, {"op", &Combine::op}, {"b", &Combine::b}, {"out", &Combine::out}});
  bind_op<Conv>(makers, "conv",
                {{"input", &Conv::input},
                 {"weight", &Conv::weight},
                 {"bias", &Conv::bias},
                 {"residual", &Conv::residual},
                 {"stride", &Conv::stride},
                 {"activation", &Conv::activation},
                 {"out", &Conv::out}});
  bind_op<ConvertPages>(makers, "convert_pages",
                        {{"source", &ConvertPages::from},
                         {"segments", &ConvertPages::segments},
                         {"to", &ConvertPages::to}});
  bind_op<Copy>(makers, "copy",
                {{"source", &Copy::from}, {"activation", &Copy::activation}, {"to", &Copy::to}});
  bind_op<CopyRows>(makers, "copy_rows",
                    {{"source", &CopyRows::from},
                     {"source_rows", &CopyRows::from_rows},
                     {"to", &CopyRows::to},
                     {"to_rows", &CopyRows::to_rows}});
  bind_op<Gemm>(makers, "gemm",
                {{"a", &Gemm::a},
                 {"weight", &Gemm::weight},
                 {"a_scales", &Gemm::a_scales},
                 {"a_block_scales", &Gemm::a_block_scales},
                 {"half_sums", &Gemm::half_sums},
                 {"weight_scales", &Gemm::weight_scales},
                 {"bias", &Gemm::bias},
                 {"activation", &Gemm::activation},
                 {"gate", &Gemm::gate},
                 {"residual", &Gemm::residual},
                 {"out", &Gemm::out}});
  bind_op<Noise>(makers, "noise", {{"streams", &Noise::streams}, {"out", &Noise::out}});
  bind_op<PixelsToCells>(makers, "pixels_to_cells",
                         {{"pixels", &PixelsToCells::pixels}, {"cells", &PixelsToCells::cells}});
  bind_op<Qkv>(makers, "qkv",
               {{"a", &Qkv::a},
                {"weight", &Qkv::weight},
                {"bias", &Qkv::bias},
                {"token_angles", &Qkv::token_angles},
                {"world_angles", &Qkv::world_angles},
                {"pages", &Qkv::pages},
                {"query_scale", &Qkv::query_scale},
                {"first_values", &Qkv::first_values},
                {"value_mix", &Qkv::value_mix},
                {"queries", &Qkv::queries},
                {"keys", &Qkv::keys},
                {"values", &Qkv::values}});
  bind_op<RmsNorm>(makers, "rms_norm",
                   {{"x", &RmsNorm::x},
                    {"scale", &RmsNorm::scale},
                    {"shift", &RmsNorm::shift},
                    {"activation", &RmsNorm::activation},
                    {"out", &RmsNorm::out}});
  return makers;
}

/// A runtime's ops, in the configurations that tuning has found.
class Dispatcher {
 public:
  explicit Dispatcher(Runtime runtime)
      : runtime_(std::move(runtime)), choices_(engine::read_choices(state().device->info())) {}

  void run(const BoundOp& op) {
    const std::scoped_lock lock(state().mutex);
    submit(op, *state().stream);
  }

  /// An op that reads a weight early cannot know that the op before does not write it.
  void record(const BoundOp& op, Recording& recording, bool reads_early) {
    const std::scoped_lock lock(state().mutex);
    Recording own(state().device);
    submit(op, own);
    for (Command command : own.commands()) {
      if (auto* const launch = std::get_if<Launch>(&command))
        launch->may_start_early = !reads_early;
      recording.submit(std::move(command));
    }
  }

  /// Empty if the op has nothing to choose.
  std::string problem_of(const BoundOp& op) const {
    std::string problem;
    const Chooser observer([&](const SearchSpace& space) { problem = space.problem; });
    Recording unused(state().device);
    op.submit(unused);
    return problem;
  }

  void tune(const BoundOp& op, const std::vector<Tensor>& outputs) {
    const std::scoped_lock lock(state().mutex);
    const Choices found = engine::tune_op(*state().stream, op.submit, outputs);
    for (const auto& [problem, choice] : found) choices_[problem] = choice;
    engine::write_choices(state().device->info(), found);
  }

  std::unique_ptr<Recording> start_recording() const {
    return std::make_unique<Recording>(state().device);
  }
  std::unique_ptr<Graph> instantiate(const Recording& recording) const {
    return state().device->instantiate(recording, {});
  }

  void replay(const Graph& graph) const {
    const std::scoped_lock lock(state().mutex);
    state().stream->launch(graph);
  }

 private:
  Runtime::Impl& state() const { return runtime_.impl(); }

  void submit(const BoundOp& op, Queue& queue) const {
    const Chooser tuned([&](const SearchSpace& space) {
      const auto found = choices_.find(engine::lone_problem(space));
      if (found != choices_.end()) space.apply_if_valid(found->second);
    });
    op.submit(queue);
  }

  Runtime runtime_;
  Choices choices_;  // The runtime's mutex guards it.
};

}  // namespace

void bind_ops(nb::module_& module) {
  nb::enum_<Activation>(module, "Activation")
      .value("none", Activation::kNone)
      .value("relu", Activation::kRelu)
      .value("silu", Activation::kSilu)
      .value("soft_clamp", Activation::kSoftClamp);
  nb::enum_<Operator>(module, "Operator")
      .value("add", Operator::kAdd)
      .value("subtract", Operator::kSubtract)
      .value("multiply", Operator::kMultiply)
      .value("divide", Operator::kDivide);
  const nb::class_<BoundOp> op(module, "Op");
  const nb::class_<Recording> recording(module, "Recording");
  const nb::class_<Graph> graph(module, "Graph");
  module.attr("ops") = op_makers();

  nb::class_<Dispatcher>(module, "Dispatcher")
      .def(nb::init<Runtime>())
      .def("run", &Dispatcher::run, WithoutGil())
      .def("record", &Dispatcher::record, WithoutGil())
      .def("problem_of", &Dispatcher::problem_of, WithoutGil())
      .def("tune", &Dispatcher::tune, WithoutGil())
      .def("start_recording", &Dispatcher::start_recording)
      .def("instantiate", &Dispatcher::instantiate, WithoutGil())
      .def("replay", &Dispatcher::replay, WithoutGil());
}

}  // namespace quark::python
