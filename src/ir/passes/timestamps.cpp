#include "ir/timestamps.h"

#include <algorithm>
#include <utility>

#include "ir/verifier.h"

namespace quark::ir {
namespace {

bool has_phases(const Op& op) {
  return op.code == OpCode::kBeginPhase || op.code == OpCode::kGridWait ||
         std::ranges::any_of(op.regions, [](const Region& region) {
           return std::ranges::any_of(region.ops, has_phases);
         });
}

/// `next` is always the index of the timestamp to write next. Loops and branches carry it.
class Stamper {
 public:
  Stamper(Kernel& kernel, int capacity)
      : kernel_(kernel), is_marked_(contains(kernel, OpCode::kBeginPhase)) {
    kernel.parameters.push_back({"timestamps", DType::kI32});
    log_ = kernel.body.arguments.emplace_back(fresh(Type::kGlobalPtr));
    std::vector<Op> body = std::exchange(kernel.body.ops, {});
    ops_ = &kernel.body.ops;
    Value block = constant(0);
    for (const int axis : {2, 1, 0}) {
      block = integer(OpCode::kAdd,
                      {integer(OpCode::kMul, {block, constant(kernel.geometry.blocks.at(axis))}),
                       integer(OpCode::kBlockIndex, {}, axis)});
    }
    Value next = integer(OpCode::kMul, {block, constant(capacity)});
    last_ = integer(OpCode::kAdd, {next, constant(capacity - 1)});
    is_first_ = emit(OpCode::kEqual, {integer(OpCode::kThreadIndex, {}), constant(0)}, Type::kBool);
    next = stamp(std::ranges::any_of(body, has_phases) ? Phase::kSetUp : Phase::kWork, is_first_,
                 next);
    stamp(Phase::kExit, is_first_, take(std::move(body), next));
  }

 private:
  Value fresh(Type type) { return {kernel_.value_count++, type}; }

  Value emit(OpCode code, Values operands, Type type, int64_t attribute = 0) {
    ops_->push_back({code, std::move(operands), {fresh(type)}, {attribute}});
    return ops_->back().results[0];
  }
  Value integer(OpCode code, Values operands, int64_t attribute = 0) {
    return emit(code, std::move(operands), Type::kI32, attribute);
  }
  Value constant(int value) { return integer(OpCode::kConstant, {}, value); }

  Value stamp(Phase phase, Value guard, Value next) {
    const Value place = emit(OpCode::kOffset, {log_, integer(OpCode::kMin, {next, last_})},
                             Type::kGlobalPtr, sizeof(Timestamp));
    ops_->push_back({OpCode::kTimestamp, {place, guard}, {}, {static_cast<int64_t>(phase)}});
    return integer(OpCode::kSelect, {guard, integer(OpCode::kAdd, {next, constant(1)}), next});
  }

  Value take(std::vector<Op> ops, Value next) {
    for (Op& op : ops) {
      if (op.code == OpCode::kBeginPhase) {
        next = stamp(static_cast<Phase>(op.attributes[0]),
                     emit(OpCode::kAnd, {op.operands[0], is_first_}, Type::kBool), next);
      } else if (op.code == OpCode::kGridWait) {
        next = stamp(Phase::kGridWait, is_first_, next);
        ops_->push_back(std::move(op));
        next = stamp(is_marked_ ? Phase::kFirstLoads : Phase::kWork, is_first_, next);
      } else {
        if (has_phases(op)) next = carry_through(op, next);
        ops_->push_back(std::move(op));
      }
    }
    return next;
  }

  Value carry_through(Op& op, Value next) {
    const bool is_loop = op.code != OpCode::kIf;
    if (is_loop) op.operands.push_back(next);
    for (Region& region : op.regions) {
      const Value inner = is_loop ? region.arguments.emplace_back(fresh(Type::kI32)) : next;
      if (op.code == OpCode::kWhile && &region == op.regions.data()) continue;
      std::vector<Op>* const outer = std::exchange(ops_, &region.ops);
      region.yields.push_back(take(std::exchange(region.ops, {}), inner));
      ops_ = outer;
    }
    return op.results.emplace_back(fresh(Type::kI32));
  }

  Kernel& kernel_;
  bool is_marked_;
  std::vector<Op>* ops_ = nullptr;
  Value log_;
  Value last_;
  Value is_first_;
};

}  // namespace

Kernel with_timestamps(Kernel kernel, int capacity) {
  const Stamper stamper(kernel, capacity);
  verify(kernel);
  return kernel;
}

}  // namespace quark::ir
