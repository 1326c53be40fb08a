// The ways to configure a kernel for one problem. They change its speed, never its meaning.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace quark::tuning {

/// One field of a configuration, and the values worth trying.
struct Knob {
  std::string_view name;
  int* value;
  std::vector<int> choices;
  bool is_estimated = true;  // If not, it keeps its value unless a measurement says otherwise.
};

/// A view of a configuration, which its functions read and change.
struct SearchSpace {
  std::string problem;  // As "gemm 512x2048x8192".
  std::vector<Knob> knobs;
  /// Whether the configuration, as it now stands, suits the problem and the target.
  std::function<bool()> is_valid;
  /// An estimate of its time, in any unit. It only has to rank configurations.
  std::function<double()> cost;
  /// Optional: a configuration that was measured to be best. If valid, it counts as the cheapest.
  std::string measured;

  /// As "tile_rows=128 stages=4".
  std::string describe() const;
  /// Sets the knobs that `description` names. Throws an `InputError` unless the result is valid.
  void apply(std::string_view description) const;

  /// Likewise, but where that would throw this changes nothing.
  void apply_if_valid(std::string_view description) const;

  /// Describes each valid combination of the choices, cheapest first.
  std::vector<std::string> candidates() const;

  /// Sets the cheapest combination, and lets this thread's `Chooser`, if there is one, overrule it.
  void choose() const;
};

/// Descriptions of configurations, by problem.
using Choices = std::map<std::string, std::string>;

/// While it lives, sees every search space that this thread's ops offer. Tuners and tests use it.
class Chooser {
 public:
  using Function = std::function<void(const SearchSpace&)>;

  explicit Chooser(Function choose);
  /// Applies those of the choices that are still valid, and then shows the chooser that it hides.
  explicit Chooser(const Choices& choices);
  Chooser(const Chooser&) = delete;
  Chooser& operator=(const Chooser&) = delete;
  ~Chooser();

 private:
  Function outer_;
};

}  // namespace quark::tuning
