// What instructions do, by the file that implements them. Each `*_handler` returns the handler of
// an op of its family, and null for any other.
#pragma once

#include "sim/code.h"

namespace quark::sim {

// control.cpp. One that finds no active lane left jumps to its `immediate`.
void do_nothing(Warp& warp, const Instruction& instruction);
void set_constant(Warp& warp, const Instruction& instruction);
void set_number(Warp& warp, const Instruction& instruction);
void point_to_buffer(Warp& warp, const Instruction& instruction);
void move_word(Warp& warp, const Instruction& instruction);
void move_pointer(Warp& warp, const Instruction& instruction);
void split_lanes(Warp& warp, const Instruction& instruction);
void resume_lanes(Warp& warp, const Instruction& instruction);
void enter_loop(Warp& warp, const Instruction& instruction);
void enter_for(Warp& warp, const Instruction& instruction);
void leave_unless(Warp& warp, const Instruction& instruction);
void leave_at_end(Warp& warp, const Instruction& instruction);
void step_index(Warp& warp, const Instruction& instruction);
void jump(Warp& warp, const Instruction& instruction);

// arithmetic.cpp
Handler arithmetic_handler(const ir::Op& op);

// memory.cpp
Handler memory_handler(const ir::Op& op);

// copies.cpp
Handler copy_handler(const ir::Op& op);

// barriers.cpp
Handler barrier_handler(const ir::Op& op);
void arrive_and_sleep(Warp& warp, const Instruction& instruction);
void wait_until_woken(Warp& warp, const Instruction& instruction);
void exit_warp(Warp& warp, const Instruction& instruction);

// mbarrier.cpp
Handler mbarrier_handler(const ir::Op& op);

// counters.cpp
Handler counter_handler(const ir::Op& op);
/// What a warp that has stalled there is waiting for.
std::string explain_await(const Warp& warp);

// matrix.cpp
Handler matrix_handler(const ir::Op& op);

// debug.cpp
Handler debug_handler(const ir::Op& op);

// wgmma.cpp
Handler wgmma_handler(const ir::Op& op);
void check_wgmma_registers(Warp& warp, const Instruction& instruction);

}  // namespace quark::sim
