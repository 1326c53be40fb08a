#include "engine/room.h"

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

void require_room(const Device& device, const io::Config& config, std::string_view quant) {
  if (has_room(device, config, quant)) return;
  // Where nothing is measured, "auto" is int8 if the model's shapes allow it.
  const std::string smallest = waypoint::Precision::choose("auto", device, config).to_string();
  const std::string advice = has_room(device, config, smallest)
                                 ? fmt::format("quant {} would fit, in {} MiB", smallest,
                                               mebibytes(bytes_for(device, config, smallest)))
                                 : "close other programs, or use a smaller model";
  fail<OutOfMemoryError>(
      "the {} is out of memory: this model and one world need {} MiB in {}, but {} of {} are free: "
      "{}",
      device.info().name, mebibytes(bytes_for(device, config, quant)), quant,
      mebibytes(device.free_bytes().value_or(0)), mebibytes(device.info().memory_bytes), advice);
}

}  // namespace quark::engine
