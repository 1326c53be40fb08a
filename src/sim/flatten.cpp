// Turns regions into jumps and lane masks, and SSA values into the registers that the code
// generators use too.
#include <algorithm>
#include <iterator>
#include <numeric>
#include <set>
#include <utility>

#include "core/check.h"
#include "ir/registers.h"
#include "sim/code.h"
#include "sim/handlers.h"

namespace quark::sim {
namespace {

using ir::OpCode;
using Registers = std::vector<int>;

bool is_wgmma(const ir::Op& op) {
  return op.code == OpCode::kWgmmaShared || op.code == OpCode::kWgmmaRegisters;
}

Registers drop_first(const Registers& registers, int count) {
  return {registers.begin() + count, registers.end()};
}

/// A pointer that a loop or a branch has made might be any parameter's.
std::vector<int> written_parameters(const ir::Kernel& kernel) {
  std::vector<int> origins(kernel.value_count, -1);
  for (int index = 0; const ir::Value& parameter : kernel.body.arguments)
    origins[parameter.id] = index++;
  std::set<int> written;
  ir::walk(kernel.body, [&](const ir::Op& op) {
    if (op.code == OpCode::kOffset) origins[op.results[0].id] = origins[op.operands[0].id];
    if ((op.code == OpCode::kStore || op.code == OpCode::kSignal) &&
        op.operands[0].type == ir::Type::kGlobalPtr)
      written.insert(origins[op.operands[0].id]);
  });
  if (!written.contains(-1)) return {written.begin(), written.end()};
  std::vector<int> all(kernel.parameters.size());
  std::iota(all.begin(), all.end(), 0);
  return all;
}

Handler handler_of(const ir::Kernel& kernel, const ir::Op& op) {
  for (const auto find :
       {arithmetic_handler, memory_handler, copy_handler, barrier_handler, mbarrier_handler,
        matrix_handler, counter_handler, debug_handler, wgmma_handler}) {
    if (const Handler handler = find(op)) return handler;
  }
  fail<InternalError>("{}: the simulator cannot run it", ir::describe(kernel, op));
}

class Flattener {
 public:
  explicit Flattener(std::shared_ptr<const ir::Kernel> kernel)
      : code_{.kernel = std::move(kernel)},
        assignment_(ir::assign_registers(*code_.kernel)),
        kinds_(assignment_.size(), RegisterKind::kWord) {}

  Code run() && {
    const ir::Kernel& kernel = *code_.kernel;
    classify_registers();
    for (int index = 0; const ir::Value& parameter : kernel.body.arguments) {
      const Handler set_word = kernel.parameters[index].number ? set_number : set_constant;
      emit({is_pointer(parameter.type) ? point_to_buffer : set_word,
            nullptr,
            {},
            registers({parameter}),
            index++});
    }
    lower(kernel.body);
    emit({exit_warp});
    code_.starts_early = ir::contains(kernel, OpCode::kGridWait);
    code_.signals = ir::contains(kernel, OpCode::kSignal);
    code_.awaits = ir::contains(kernel, OpCode::kAwait);
    code_.written_parameters = written_parameters(kernel);
    assign_slots(code_, kinds_, loops_);
    return std::move(code_);
  }

 private:
  void classify_registers() {
    const auto mark_pointers = [&](const ir::Values& values) {
      for (const ir::Value& value : values) {
        if (is_pointer(value.type)) kinds_[assignment_[value.id]] = RegisterKind::kPointer;
      }
    };
    mark_pointers(code_.kernel->body.arguments);
    ir::walk(code_.kernel->body, [&](const ir::Op& op) {
      mark_pointers(op.results);
      for (const ir::Region& region : op.regions) mark_pointers(region.arguments);
      if (!is_wgmma(op)) return;
      for (const int id : registers(op.results)) kinds_[id] = RegisterKind::kWgmma;
      for (const int id : registers(wgmma_inputs(op))) {
        if (kinds_[id] == RegisterKind::kWord) kinds_[id] = RegisterKind::kWgmma;
      }
    });
  }

  /// The operands before the accumulators.
  static ir::Values wgmma_inputs(const ir::Op& op) {
    return {op.operands.begin(), op.operands.end() - std::ssize(ir::accumulators(op))};
  }

  Registers registers(const ir::Values& values) const {
    Registers ids;
    for (const ir::Value& value : values) ids.push_back(assignment_[value.id]);
    return ids;
  }

  int temporary_like(int id) {
    kinds_.push_back(kinds_[id] == RegisterKind::kPointer ? kinds_[id] : RegisterKind::kWord);
    return static_cast<int>(kinds_.size()) - 1;
  }

  int here() const { return static_cast<int>(code_.instructions.size()); }
  void land_here(int jump) { code_.instructions[jump].immediate = here(); }

  int append(Instruction instruction) {
    code_.instructions.push_back(std::move(instruction));
    return here() - 1;
  }

  /// Appends the instruction, after a check if it touches registers that a wgmma may hold.
  int emit(Instruction instruction) {
    Instruction check{check_wgmma_registers, instruction.op};
    const auto held = [&](int id) { return kinds_[id] == RegisterKind::kWgmma; };
    std::ranges::copy_if(instruction.operands, std::back_inserter(check.operands), held);
    std::ranges::copy_if(instruction.results, std::back_inserter(check.results), held);
    if (!check.operands.empty() || !check.results.empty()) append(std::move(check));
    return append(std::move(instruction));
  }

  /// All at once: a source that is also a destination is saved first.
  void copy(const ir::Op& op, const Registers& to, Registers from) {
    const auto move = [&](int destination, int source) {
      const bool pointer = kinds_[source] == RegisterKind::kPointer;
      emit({pointer ? move_pointer : move_word, &op, {source}, {destination}});
    };
    for (size_t i = 0; i < to.size(); ++i) {
      if (from[i] == to[i] || std::ranges::find(to, from[i]) == to.end()) continue;
      const int saved = temporary_like(from[i]);
      move(saved, std::exchange(from[i], saved));
    }
    for (size_t i = 0; i < to.size(); ++i) {
      if (from[i] != to[i]) move(to[i], from[i]);
    }
  }

  void lower(const ir::Region& region) {
    for (const ir::Op& op : region.ops) {
      switch (op.code) {
        case OpCode::kIf: lower_if(op); break;
        case OpCode::kFor: lower_for(op); break;
        case OpCode::kWhile: lower_while(op); break;
        case OpCode::kWgmmaShared:
        case OpCode::kWgmmaRegisters: lower_wgmma(op); break;
        case OpCode::kSharedBuffer: lower_shared_buffer(op); break;
        case OpCode::kConstant:
          emit({set_constant, &op, {}, registers(op.results), op.attributes[0]});
          break;
        case OpCode::kBarrier:
          emit({arrive_and_sleep, &op});
          emit({wait_until_woken, &op});
          break;
        default:
          emit({handler_of(*code_.kernel, op), &op, registers(op.operands), registers(op.results)});
      }
    }
  }

  /// Runs a region whose yields become the op's results, or its next carried values.
  void lower_body(const ir::Op& op, const ir::Region& region) {
    lower(region);
    copy(op, registers(op.results), registers(region.yields));
  }

  void lower_if(const ir::Op& op) {
    const int to_else = emit({split_lanes, &op, registers(op.operands)});
    lower_body(op, op.regions[0]);
    land_here(to_else);
    const int to_end = emit({resume_lanes, &op});
    lower_body(op, op.regions[1]);
    land_here(to_end);
    emit({resume_lanes, &op});
  }

  void lower_for(const ir::Op& op) {
    const Registers operands = registers(op.operands);
    const int index = assignment_[op.regions[0].arguments[0].id];
    const int end = operands[1];
    const int step = operands[2];

    Registers to = registers(op.results);
    Registers from = drop_first(operands, 3);
    to.push_back(index);
    from.push_back(operands[0]);
    copy(op, to, from);

    emit({enter_for, &op, {step}});
    const int test = emit({leave_at_end, &op, {index, end}});
    lower_body(op, op.regions[0]);
    emit({step_index, &op, {index, step}, {index}});
    close_loop(op, test, test);
  }

  void lower_while(const ir::Op& op) {
    copy(op, registers(op.results), registers(op.operands));
    emit({enter_loop, &op});
    const int begin = here();
    lower(op.regions[0]);
    const int test = emit({leave_unless, &op, registers(op.regions[0].yields)});
    lower_body(op, op.regions[1]);
    close_loop(op, begin, test);
  }

  void close_loop(const ir::Op& op, int begin, int test) {
    emit({jump, &op, {}, {}, begin});
    loops_.push_back({begin, here()});
    land_here(test);
    emit({resume_lanes, &op});
  }

  void lower_wgmma(const ir::Op& op) {
    const Registers sums = registers(op.results);
    const Registers addends = registers(ir::accumulators(op));
    if (!addends.empty()) copy(op, sums, addends);
    append({handler_of(*code_.kernel, op), &op, registers(wgmma_inputs(op)), sums});
  }

  void lower_shared_buffer(const ir::Op& op) {
    emit({point_to_buffer, &op, {}, registers(op.results), std::ssize(code_.shared_buffers)});
    const auto [bytes, alignment, offset] = op.attributes;
    ensure(offset >= 0 && offset + bytes <= code_.kernel->shared_bytes,
           "{}: shared memory has not been placed", ir::describe(*code_.kernel, op));
    code_.shared_buffers.push_back({static_cast<int>(offset), static_cast<int>(bytes)});
  }

  Code code_;
  std::vector<int> assignment_;
  std::vector<RegisterKind> kinds_;
  std::vector<Loop> loops_;
};

}  // namespace

Code flatten(std::shared_ptr<const ir::Kernel> kernel) {
  return Flattener(std::move(kernel)).run();
}

}  // namespace quark::sim
