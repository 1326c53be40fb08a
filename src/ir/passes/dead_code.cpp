#include <algorithm>
#include <ranges>

#include "ir/passes.h"

namespace quark::ir {
namespace {

bool has_effects(const Op& op) {
  return info(op.code).effect == Effect::kOrdered ||
         std::ranges::any_of(op.regions, [](const Region& region) {
           return std::ranges::any_of(region.ops, has_effects);
         });
}

void sweep(Region& region, std::vector<bool>& needed) {
  for (const Value& yield : region.yields) needed[yield.id] = true;
  std::vector<Op> kept;
  for (Op& op : std::views::reverse(region.ops)) {
    const auto is_needed = [&](const Value& result) { return needed[result.id]; };
    if (std::ranges::none_of(op.results, is_needed) && !has_effects(op)) continue;
    for (Region& inner : op.regions) sweep(inner, needed);
    for (const Value& operand : op.operands) needed[operand.id] = true;
    kept.push_back(std::move(op));
  }
  std::ranges::reverse(kept);
  region.ops = std::move(kept);
}

}  // namespace

void remove_dead_code(Kernel& kernel) {
  std::vector<bool> needed(kernel.value_count);
  sweep(kernel.body, needed);
  for (auto i = std::ssize(kernel.parameters) - 1; i >= 0; --i) {
    if (!kernel.parameters[i].number || needed[kernel.body.arguments[i].id]) continue;
    kernel.parameters.erase(kernel.parameters.begin() + i);
    kernel.body.arguments.erase(kernel.body.arguments.begin() + i);
  }
}

}  // namespace quark::ir
