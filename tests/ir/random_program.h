// Random integer programs with pointers, branches and loops, for comparing two ways to run them.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <random>
#include <utility>

#include "sim/simulate.h"

namespace quark::test {

/// Every op is defined on its operands and every access is in bounds, whatever the seed. A thread
/// reads `in()`, and writes only its own part of `out()`.
class RandomProgram {
 public:
  static constexpr ir::Geometry kGeometry = {.blocks = {2, 1, 1}, .threads = 64};

  explicit RandomProgram(uint32_t seed) : random_(seed) {}

  void operator()() {
    set_geometry(kGeometry);
    const I32 thread = block_index() * kGeometry.threads + thread_index();
    own_ = out() + thread * kSlots;
    cursor_ = middle();
    variables_ = {thread, load_int(in() + thread), constant(), thread_index() % 8};
    statements(3);
    for (int i = 0; i < kVariables; ++i) store_int(own_ + i, variables_[i]);
    store_int(own_ + kVariables, load_int(cursor_));
  }

 private:
  static constexpr int kVariables = 4;
  static constexpr int kSlots = kElements / (kGeometry.blocks[0] * kGeometry.threads);

  // The standard's distributions differ between libraries, and so does the order in which
  // compilers evaluate operands: hence the remainder, and one draw to a statement.
  int pick(int count) { return static_cast<int>(random_() % count); }
  I32& variable() { return variables_[pick(kVariables)]; }
  static Pointer middle() { return in() + kElements / 2; }

  int constant() {
    constexpr int kMost = std::numeric_limits<int32_t>::max();
    constexpr std::array kEdges = {0, 1, -1, 31, 32, 63, 64, 65536, 1 << 30, kMost, -kMost - 1};
    return pick(3) == 0 ? kEdges[pick(kEdges.size())] : pick(24) - 8;
  }

  I32 leaf() {
    switch (pick(6)) {
      case 0: return thread_index();
      case 1: return block_index();
      case 2: return constant();
      default: return variable();
    }
  }

  I32 integer(int depth) {
    if (depth == 0) return leaf();
    const I32 a = integer(pick(depth));
    const I32 b = pick(2) == 0 ? I32(constant()) : integer(depth - 1);
    switch (pick(17)) {
      case 0: return a - b;
      case 1:
      case 2: return a * b;
      case 3: return max(a, 0) / max(b, 1);
      case 4: return max(a, 0) % max(b, 1);
      case 5: return min(a, b);
      case 6: return max(a, b);
      case 7: return a & b;
      case 8: return a | b;
      case 9: return a ^ b;
      case 10: return a << (b & 31);
      case 11: return a >> (b & 31);
      case 12: return select(condition(depth - 1), a, b);
      case 13: return load(a, depth - 1);
      default: return a + b;
    }
  }

  Bool condition(int depth) {
    const I32 a = integer(depth);
    const I32 b = integer(pick(depth + 1));
    switch (pick(depth > 0 ? 8 : 5)) {
      case 0: return a == b;
      case 1: return a != b;
      case 2: return a <= b;
      case 3: return bitcast<U32>(a) < bitcast<U32>(b);
      case 4: return a < b;
      case 5: return both(OpCode::kAnd, a < b, depth);
      case 6: return both(OpCode::kOr, a >= b, depth);
      default: return both(OpCode::kXor, a > b, depth);
    }
  }

  Bool both(OpCode code, Bool first, int depth) {
    return Bool(emit(code, {first.ir(), condition(depth - 1).ir()}, {Bool::kType})[0]);
  }

  /// Within 200 of 0, and with constants for the folder to move.
  I32 distance(I32 from) {
    I32 near = (from & 15) + (pick(17) - 8);
    near = near * (pick(7) - 3);
    return near + (thread_index() + (pick(17) - 8));
  }

  I32 load(I32 from, int depth) {
    const I32 elements = distance(from);
    const Pointer address = cursor_.advanced(elements, 1 + pick(3));
    return I32(load_values(address, I32::kType, 1, condition(depth))[0]);
  }

  void statements(int depth) {
    for (int count = 2 + pick(4); count > 0; --count) statement(depth);
  }

  void statement(int depth) {
    const Carried all = [this] {
      Slots slots = {&cursor_.address};
      for (I32& each : variables_) each.add_slots(slots);
      return slots;
    };
    I32& target = variable();
    switch (pick(depth > 0 ? 11 : 7)) {
      case 0: std::swap(target, variable()); break;
      case 1: cursor_ = cursor_ + (pick(3) - 1); break;
      case 2: cursor_ = middle() + distance(target); break;
      case 3: record(); break;
      case 7:
      case 8: if_then(condition(2), all, [&] { statements(depth - 1); }); break;
      case 9: counted_loop(all, target, depth); break;
      case 10: open_loop(all, depth); break;
      default: target = integer(3);
    }
  }

  void record() {
    const Pointer slot = own_ + (kVariables + 1 + pick(kSlots - kVariables - 1));
    const I32 value = integer(3);
    store_int(slot, load_int(slot) * 31 + value, condition(1));
  }

  void counted_loop(const Carried& all, I32& target, int depth) {
    const I32 begin = (leaf() & 1) - 1;
    for_range(begin, integer(1) & 3, all, [&](I32 index) {
      target = index;
      statements(depth - 1);
    });
  }

  void open_loop(const Carried& all, int depth) {
    I32 fuel = integer(1) & 3;
    const Carried with_fuel = [&] {
      Slots slots = all();
      fuel.add_slots(slots);
      return slots;
    };
    const auto turn = [&] {
      statements(depth - 1);
      fuel = fuel - 1;
    };
    while_loop([&] { return both(OpCode::kAnd, fuel > 0, 1); }, with_fuel, turn);
  }

  std::mt19937 random_;
  std::array<I32, kVariables> variables_;
  Pointer cursor_;
  Pointer own_;
};

}  // namespace quark::test
