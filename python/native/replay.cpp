// The launches of one call, ready to run again on other memory. That spares an eager call all the
// checks and choices, which take far longer than a launch.
#include <nanobind/stl/tuple.h>

#include <algorithm>
#include <bit>

#include "bindings.h"
#include "core/check.h"
#include "ops/runtime_state.h"

namespace quark::python {
namespace {

/// A tensor that the call was given or made: its address, its bytes, and whether to check that it
/// lies apart from the others.
using Slot = std::tuple<uintptr_t, size_t, bool>;

class Replay {
 public:
  Replay(Runtime runtime, const Recording& recording, std::vector<Slot> slots)
      : runtime_(std::move(runtime)), slots_(std::move(slots)) {
    for (const Command& command : recording.commands()) {
      Step& step = steps_.emplace_back(std::get<Launch>(command));
      for (const Tensor& argument : step.launch.arguments) step.slots.push_back(slot_of(argument));
    }
  }

  /// Does nothing, and returns false, if a slot does not lie apart that must.
  bool run(const std::vector<uintptr_t>& addresses, uintptr_t stream) const {
    ensure(addresses.size() == slots_.size(), "a replay needs {} addresses", slots_.size());
    if (has_overlap(addresses)) return false;
    Device& device = *runtime_.impl().device;
    const std::unique_ptr<Queue> queue = device.adopt_stream(stream);
    const auto lock = runtime_.impl().lock();
    for (const auto& [recorded, slots] : steps_) {
      Launch launch = recorded;
      for (size_t i = 0; i < slots.size(); ++i) {
        if (slots[i] < 0) continue;
        Tensor& argument = launch.arguments[i];
        const uintptr_t offset = address_of(argument) - std::get<0>(slots_[slots[i]]);
        argument =
            argument.moved_to(device, std::bit_cast<void*>(addresses[slots[i]] + offset), {});
      }
      queue->submit(std::move(launch));
    }
    return true;
  }

 private:
  struct Step {
    explicit Step(Launch recorded) : launch(std::move(recorded)) {}

    Launch launch;
    std::vector<int> slots;  // For each argument. It is negative for one that stays where it is.
  };

  static uintptr_t address_of(const Tensor& tensor) {
    return std::bit_cast<uintptr_t>(tensor.address());
  }

  int slot_of(const Tensor& tensor) const {
    const auto found = std::ranges::find_if(slots_, [&](const Slot& slot) {
      return tensor && address_of(tensor) - std::get<0>(slot) <= std::get<1>(slot);
    });
    return found == slots_.end() ? -1 : static_cast<int>(found - slots_.begin());
  }

  bool has_overlap(const std::vector<uintptr_t>& addresses) const {
    const auto end_of = [&](size_t i) { return addresses[i] + std::get<1>(slots_[i]); };
    for (size_t i = 0; i < slots_.size(); ++i) {
      for (size_t j = 0; std::get<2>(slots_[i]) && j < slots_.size(); ++j) {
        if (i != j && std::max(addresses[i], addresses[j]) < std::min(end_of(i), end_of(j)))
          return true;
      }
    }
    return false;
  }

  Runtime runtime_;
  std::vector<Slot> slots_;
  std::vector<Step> steps_;
};

}  // namespace

void bind_replay(nb::module_& module) {
  nb::class_<Replay>(module, "Replay")
      .def(nb::init<Runtime, const Recording&, std::vector<Slot>>())
      .def("run", &Replay::run, WithoutGil());
}

}  // namespace quark::python
