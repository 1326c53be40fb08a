#include <string>
#include <unordered_map>

#include "ir/passes.h"

namespace quark::ir {
namespace {

/// Equal for two ops exactly if they compute the same.
std::string key_of(const Op& op) {
  std::string key;
  const auto append = [&](const auto& field) {
    key.append(reinterpret_cast<const char*>(&field), sizeof(field));
  };
  append(op.code);
  append(op.attributes);
  append(op.results.size());
  append(op.results.front().type);
  for (const Value& operand : op.operands) append(operand.id);
  return key;
}

class Merger {
 public:
  explicit Merger(const Kernel& kernel) : replacements_(kernel.value_count) {}

  void merge(Region& region) {
    std::vector<std::string> defined_here;
    std::vector<Op> kept;
    for (Op& op : region.ops) {
      replace(op.operands);
      for (Region& inner : op.regions) merge(inner);
      if (info(op.code).effect == Effect::kNone) {
        const auto [earlier, is_new] = visible_.try_emplace(key_of(op), op.results);
        if (!is_new) {
          for (size_t i = 0; i < op.results.size(); ++i) {
            replacements_[op.results[i].id] = earlier->second[i];
          }
          continue;
        }
        defined_here.push_back(earlier->first);
      }
      kept.push_back(std::move(op));
    }
    region.ops = std::move(kept);
    replace(region.yields);
    for (const std::string& key : defined_here) visible_.erase(key);
  }

 private:
  void replace(Values& values) const {
    for (Value& value : values) value = replacements_[value.id].value_or(value);
  }

  std::vector<std::optional<Value>> replacements_;
  std::unordered_map<std::string, Values> visible_;
};

}  // namespace

void merge_common_subexpressions(Kernel& kernel) { Merger(kernel).merge(kernel.body); }

}  // namespace quark::ir
