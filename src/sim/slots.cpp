// Linear-scan allocation. A wgmma's registers are never reused, since it holds them past its place
// in the program.
#include <algorithm>
#include <vector>

#include "sim/code.h"

namespace quark::sim {
namespace {

struct Lifetime {
  int first = -1;
  int last = -1;
};

class Pool {
 public:
  explicit Pool(int& size) : size_(size) {}

  Slot take() {
    if (free_.empty()) return size_++;
    const Slot slot = free_.back();
    free_.pop_back();
    return slot;
  }
  void give_back(Slot slot) { free_.push_back(slot); }

 private:
  int& size_;
  std::vector<Slot> free_;
};

template <class I, class Visit>
void for_each_register(I& instruction, const Visit& visit) {
  for (auto& id : instruction.operands) visit(id);
  for (auto& id : instruction.results) visit(id);
}

std::vector<Lifetime> find_lifetimes(const Code& code, size_t registers,
                                     const std::vector<Loop>& loops) {
  std::vector<Lifetime> lifetimes(registers);
  for (int at = 0; at < std::ssize(code.instructions); ++at) {
    for_each_register(code.instructions[at], [&](int id) {
      if (lifetimes[id].first < 0) lifetimes[id].first = at;
      lifetimes[id].last = at;
    });
  }
  for (const Loop& loop : loops) {
    for (Lifetime& life : lifetimes) {
      const bool enters = life.first < loop.begin && life.last >= loop.begin;
      if (enters) life.last = std::max(life.last, loop.end - 1);
    }
  }
  return lifetimes;
}

}  // namespace

void assign_slots(Code& code, const std::vector<RegisterKind>& registers,
                  const std::vector<Loop>& loops) {
  const std::vector<Lifetime> lifetimes = find_lifetimes(code, registers.size(), loops);
  std::vector<Slot> slots(registers.size(), -1);
  std::vector<std::vector<int>> ending_at(code.instructions.size());
  for (int id = 0; id < std::ssize(registers); ++id) {
    if (registers[id] == RegisterKind::kWgmma) {
      slots[id] = code.wgmma_slots++;
    } else if (lifetimes[id].last >= 0) {
      ending_at[lifetimes[id].last].push_back(id);
    }
  }

  code.word_slots = code.wgmma_slots;
  Pool words(code.word_slots);
  Pool pointers(code.pointer_slots);
  const auto pool_of = [&](int id) -> Pool& {
    return registers[id] == RegisterKind::kPointer ? pointers : words;
  };
  for (size_t at = 0; at < code.instructions.size(); ++at) {
    for_each_register(code.instructions[at], [&](int& id) {
      if (slots[id] < 0) slots[id] = pool_of(id).take();
      id = slots[id];
    });
    for (const int id : ending_at[at]) pool_of(id).give_back(slots[id]);
  }
}

}  // namespace quark::sim
