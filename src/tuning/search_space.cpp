#include "tuning/search_space.h"

#include <algorithm>
#include <charconv>
#include <limits>
#include <map>
#include <span>
#include <utility>

#include "core/check.h"
#include "ir/ops.h"

namespace quark::tuning {
namespace {

Chooser::Function& current_chooser() {
  thread_local Chooser::Function chooser;
  return chooser;
}

/// Leaves the knobs as it found them.
void for_each_combination(std::span<const Knob> knobs, const std::function<void()>& visit) {
  if (knobs.empty()) {
    visit();
    return;
  }
  const int original = *knobs[0].value;
  for (const int choice : knobs[0].choices) {
    *knobs[0].value = choice;
    for_each_combination(knobs.subspan(1), visit);
  }
  *knobs[0].value = original;
}

}  // namespace

std::string SearchSpace::describe() const {
  std::string text;
  for (const Knob& knob : knobs) {
    text += fmt::format("{}{}={}", text.empty() ? "" : " ", knob.name, *knob.value);
  }
  return text;
}

void SearchSpace::apply(std::string_view description) const {
  for (const std::string_view setting : ir::words_of(description)) {
    const std::string_view name = setting.substr(0, setting.find('='));
    const std::string_view digits = setting.substr(std::min(name.size() + 1, setting.size()));
    const auto knob = std::ranges::find(knobs, name, &Knob::name);
    require(knob != knobs.end(), "{} has no setting '{}'", problem, name);
    int value = -1;
    const char* const end =
        std::from_chars(digits.data(), digits.data() + digits.size(), value).ptr;
    require(end == digits.data() + digits.size() && std::ranges::count(knob->choices, value) > 0,
            "{} cannot take '{}'", problem, setting);
    *knob->value = value;
  }
  require(is_valid(), "{} cannot run as '{}'", problem, describe());
}

void SearchSpace::apply_if_valid(std::string_view description) const {
  const std::string before = describe();
  try {
    apply(description);
  } catch (const InputError&) {
    apply(before);
  }
}

std::vector<std::string> SearchSpace::candidates() const {
  std::multimap<double, std::string> by_cost;
  for_each_combination(knobs, [&] {
    if (is_valid()) by_cost.emplace(describe() == measured ? 0 : cost(), describe());
  });
  std::vector<std::string> descriptions;
  descriptions.reserve(by_cost.size());
  for (const auto& entry : by_cost) descriptions.push_back(entry.second);
  return descriptions;
}

void SearchSpace::choose() const {
  double least = std::numeric_limits<double>::infinity();
  std::vector<int> best;
  std::vector<Knob> estimated;
  std::ranges::copy_if(knobs, std::back_inserter(estimated), &Knob::is_estimated);
  for_each_combination(estimated, [&] {
    if (!is_valid() || cost() >= least) return;
    least = cost();
    best.clear();
    for (const Knob& knob : knobs) best.push_back(*knob.value);
  });
  require(!best.empty(), "no kernel for {} fits this target", problem);
  for (size_t i = 0; i < knobs.size(); ++i) *knobs[i].value = best[i];
  if (!measured.empty()) apply_if_valid(measured);
  if (current_chooser()) current_chooser()(*this);
}

Chooser::Chooser(Function choose) : outer_(std::exchange(current_chooser(), std::move(choose))) {}

Chooser::Chooser(const Choices& choices)
    : Chooser([this, &choices](const SearchSpace& space) {
        if (const auto found = choices.find(space.problem); found != choices.end())
          space.apply_if_valid(found->second);
        if (outer_) outer_(space);
      }) {}

Chooser::~Chooser() { current_chooser() = std::move(outer_); }

}  // namespace quark::tuning
