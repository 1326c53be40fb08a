// Branches and loops that the GPU takes. The host's own `if` and `for` specialise and unroll.
//
// A body may assign to an outer variable only if it is carried:
//
//     F32 total = 0;
//     for_range(0, count, carry(total), [&](I32 i) { total = total + load_float(x + i); });
#pragma once

#include <functional>

#include "quark/lang/number.h"

namespace quark::lang {

using Carried = std::function<Slots()>;
using Body = std::function<void()>;

template <class... Variables>
Carried carry(Variables&... variables) {
  return [&] {
    Slots slots;
    (variables.add_slots(slots), ...);
    return slots;
  };
}

inline Carried both(const Carried& first, const Carried& second) {
  return [=] {
    Slots slots = first();
    for (ir::Value* slot : second()) slots.push_back(slot);
    return slots;
  };
}

void if_then(Bool condition, const Body& then, Location where = Location::current());
void if_then(Bool condition, const Carried& carried, const Body& then,
             Location where = Location::current());
void if_else(Bool condition, const Body& then, const Body& otherwise,
             Location where = Location::current());

void for_range(I32 begin, I32 end, const std::function<void(I32)>& body,
               Location where = Location::current());
void for_range(I32 begin, I32 end, const Carried& carried, const std::function<void(I32)>& body,
               Location where = Location::current());

void while_loop(const std::function<Bool()>& condition, const Carried& carried, const Body& body,
                Location where = Location::current());

}  // namespace quark::lang
