// Moves, and the lane masks of structured control flow.
#include "sim/handlers.h"
#include "sim/machine.h"

namespace quark::sim {
namespace {

void continue_with(Warp& warp, const Instruction& instruction, Mask lanes) {
  warp.active = lanes;
  if (lanes == 0) jump(warp, instruction);
}

}  // namespace

void do_nothing(Warp& /*warp*/, const Instruction& /*instruction*/) {}

void set_constant(Warp& warp, const Instruction& instruction) {
  Words bits;
  bits.fill(static_cast<uint32_t>(instruction.immediate));
  warp.write(warp.words[instruction.results[0]], bits);
}

void set_number(Warp& warp, const Instruction& instruction) {
  Words bits;
  bits.fill(value_of(warp.cluster.kernel.parameters[instruction.immediate], warp.cluster.numbers));
  warp.write(warp.words[instruction.results[0]], bits);
}

void point_to_buffer(Warp& warp, const Instruction& instruction) {
  Pointers start;
  start.fill(Pointer::to_start_of(instruction.immediate));
  warp.write(warp.pointers[instruction.results[0]], start);
}

void move_word(Warp& warp, const Instruction& instruction) {
  warp.write(warp.words[instruction.results[0]], warp.words[instruction.operands[0]]);
}

void move_pointer(Warp& warp, const Instruction& instruction) {
  warp.write(warp.pointers[instruction.results[0]], warp.pointers[instruction.operands[0]]);
}

void split_lanes(Warp& warp, const Instruction& instruction) {
  const Mask taken = warp.active & lanes_where(warp.words[instruction.operands[0]]);
  warp.suspended.push_back(warp.active);
  warp.suspended.push_back(warp.active & ~taken);
  continue_with(warp, instruction, taken);
}

void resume_lanes(Warp& warp, const Instruction& instruction) {
  continue_with(warp, instruction, warp.suspended.back());
  warp.suspended.pop_back();
}

void enter_loop(Warp& warp, const Instruction& /*instruction*/) {
  warp.suspended.push_back(warp.active);
}

void enter_for(Warp& warp, const Instruction& instruction) {
  for (const int lane : Each(warp.active)) {
    const auto step = static_cast<int32_t>(warp.words[instruction.operands[0]][lane]);
    if (step <= 0) warp.fail(lane, "the step must be positive, but is {}", step);
  }
  enter_loop(warp, instruction);
}

void leave_unless(Warp& warp, const Instruction& instruction) {
  continue_with(warp, instruction, warp.active & lanes_where(warp.words[instruction.operands[0]]));
}

void leave_at_end(Warp& warp, const Instruction& instruction) {
  const Words& index = warp.words[instruction.operands[0]];
  const Words& end = warp.words[instruction.operands[1]];
  Words before_end;
  for (int lane = 0; lane < kWarpSize; ++lane) {
    before_end[lane] = static_cast<int32_t>(index[lane]) < static_cast<int32_t>(end[lane]) ? 1 : 0;
  }
  continue_with(warp, instruction, warp.active & lanes_where(before_end));
}

void step_index(Warp& warp, const Instruction& instruction) {
  Words index = warp.words[instruction.operands[0]];
  const Words& step = warp.words[instruction.operands[1]];
  for (int lane = 0; lane < kWarpSize; ++lane) index[lane] += step[lane];
  warp.write(warp.words[instruction.results[0]], index);
}

void jump(Warp& warp, const Instruction& instruction) {
  warp.next = &warp.cluster.code.instructions[instruction.immediate];
}

}  // namespace quark::sim
