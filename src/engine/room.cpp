#include "engine/room.h"

#include <span>

#include "core/check.h"
#include "engine/stepper.h"

namespace quark::engine {
namespace {

/// With the published autoencoder, since the real one has not been read yet.
size_t bytes_for(const Device& device, const io::Config& config, std::string_view quant) {
  const std::shared_ptr<Device> offline =
      open_offline_device(device.info().target.value_or(ir::Target()));
  const Stepper stepper(allocate_model(offline, config, quant), 1);
  return offline->allocated_bytes();
}

size_t mebibytes(size_t bytes) { return bytes >> 20; }

}  // namespace

bool has_room(const Device& device, const io::Config& config, std::string_view quant) {
  const std::optional<size_t> free = device.free_bytes();
  return !free || bytes_for(device, config, quant) <= *free;
}

std::optional<std::string> narrow_mode_that_fits(const Device& device, const io::Config& config,
                                                 std::string_view quant) {
  const auto modes = waypoint::Precision::candidates(quant, device, config);
  for (const waypoint::Precision& mode : std::span(modes).subspan(1)) {
    if (has_room(device, config, mode.to_string())) return mode.to_string();
  }
  return std::nullopt;
}

void require_room(const Device& device, const io::Config& config, std::string_view quant) {
  if (has_room(device, config, quant)) return;
  const std::optional<std::string> narrow = narrow_mode_that_fits(device, config, "auto");
  const std::string advice = narrow ? fmt::format("quant {} would fit, in {} MiB", *narrow,
                                                  mebibytes(bytes_for(device, config, *narrow)))
                                    : "close other programs, or use a smaller model";
  fail<OutOfMemoryError>(
      "the {} is out of memory: this model and one world need {} MiB in {}, but {} of {} are free: "
      "{}",
      device.info().name, mebibytes(bytes_for(device, config, quant)), quant,
      mebibytes(device.free_bytes().value_or(0)), mebibytes(device.info().memory_bytes), advice);
}

}  // namespace quark::engine
