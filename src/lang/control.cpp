#include "quark/lang/control.h"

#include <span>

#include "lang/kernel.h"

namespace quark::lang {
namespace {

ir::Values read(const Carried& carried) {
  ir::Values values;
  for (const ir::Value* slot : carried()) values.push_back(*slot);
  return values;
}

// If a body changed how many values a variable holds, the verifier says so.
void rebind(const Carried& carried, std::span<const ir::Value> values) {
  const Slots slots = carried();
  for (size_t i = 0; i < std::min(slots.size(), values.size()); ++i) *slots[i] = values[i];
}

std::vector<ir::Type> types_of(const ir::Values& values) {
  std::vector<ir::Type> types;
  for (const ir::Value& value : values) types.push_back(value.type);
  return types;
}

void branch(Bool condition, const Carried& carried, const Body& then, const Body& otherwise,
            Location where) {
  const ir::Values before = read(carried);
  std::vector<ir::Region> regions;
  for (const Body* body : {&then, &otherwise}) {
    regions.push_back(builder().region({}, [&](const ir::Values&) {
      rebind(carried, before);
      (*body)();
      return read(carried);
    }));
  }
  rebind(carried, builder().emit(ir::OpCode::kIf, {condition.ir()}, types_of(before), {},
                                 std::move(regions), where));
}

}  // namespace

void if_then(Bool condition, const Body& then, Location where) {
  if_then(condition, carry(), then, where);
}

void if_then(Bool condition, const Carried& carried, const Body& then, Location where) {
  branch(condition, carried, then, [] {}, where);
}

void if_else(Bool condition, const Body& then, const Body& otherwise, Location where) {
  branch(condition, carry(), then, otherwise, where);
}

void for_range(I32 begin, I32 end, const std::function<void(I32)>& body, Location where) {
  for_range(begin, end, carry(), body, where);
}

void for_range(I32 begin, I32 end, const Carried& carried, const std::function<void(I32)>& body,
               Location where) {
  const ir::Values initial = read(carried);
  ir::Values operands = {begin.ir(), end.ir(), I32(1).ir()};
  operands.insert(operands.end(), initial.begin(), initial.end());
  std::vector<ir::Type> argument_types = types_of(initial);
  argument_types.insert(argument_types.begin(), I32::kType);

  std::vector<ir::Region> regions;
  regions.push_back(builder().region(argument_types, [&](const ir::Values& arguments) {
    rebind(carried, std::span(arguments).subspan(1));
    body(I32(arguments[0]));
    return read(carried);
  }));
  rebind(carried, builder().emit(ir::OpCode::kFor, std::move(operands), types_of(initial), {},
                                 std::move(regions), where));
}

void while_loop(const std::function<Bool()>& condition, const Carried& carried, const Body& body,
                Location where) {
  const ir::Values initial = read(carried);
  const std::vector<ir::Type> types = types_of(initial);
  std::vector<ir::Region> regions;
  regions.push_back(builder().region(types, [&](const ir::Values& arguments) {
    rebind(carried, arguments);
    return ir::Values{condition().ir()};
  }));
  regions.push_back(builder().region(types, [&](const ir::Values& arguments) {
    rebind(carried, arguments);
    body();
    return read(carried);
  }));
  rebind(carried,
         builder().emit(ir::OpCode::kWhile, initial, types, {}, std::move(regions), where));
}

}  // namespace quark::lang
