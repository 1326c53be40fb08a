// `--quant auto`: the fastest precision that is right enough for this model, on this card.
#pragma once

#include "engine/precision_trial.h"

namespace quark::engine {

/// The most that `Measurement::error` may be, for any model.
inline constexpr double kErrorLimit = 0.025;

/// The modes that the device can run the model in, the most precise first. `parts` follows each, as
/// ",accumulate=f16" may. Throws an `InputError` if it suits none.
std::vector<std::string> modes_for(const Device& device, const io::Config& config,
                                   std::string_view parts = {});

/// The fastest within the limit, of `modes` and of those with some layers raised to bf16. If none
/// is within it, the closest.
Measurement choose_quant(const std::vector<std::string>& modes,
                         const std::function<Measurement(const std::string& quant)>& measure);

/// On an NVIDIA card. It measures once for each model, card and driver. `fingerprint` is quick once
/// the model has been loaded.
ModelPointer load_automatically(const Device& device, const io::Config& config,
                                std::string_view parts, const ModelLoader& load,
                                const std::function<std::string()>& fingerprint,
                                const Notify& notify);

}  // namespace quark::engine
