// A world as a safetensors file. docs/snapshots.md has the format.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "engine/stepper.h"

namespace quark::engine {

/// `stream` must see the results of the world's steps, and none may run meanwhile.
std::vector<std::byte> write_snapshot(const Stepper& stepper, const WorldState& world,
                                      Stream& stream);

/// No snapshot of the model's worlds is larger, if it was saved in this precision or in bf16.
size_t most_snapshot_bytes(const Stepper& stepper);

/// A snapshot that has been checked, and converted to a stepper's types and layouts.
class Snapshot {
 public:
  /// Touches no world. `contents` must outlive this. Throws an `InputError` that names `origin`.
  Snapshot(std::span<const std::byte> contents, const std::string& origin, const Stepper& stepper,
           int32_t slot, Stream& stream);

  const WorldState& state() const { return state_; }
  /// Writes the slot's memory, and waits for that.
  void upload(Stream& stream) const;

 private:
  struct Row {
    Tensor destination;
    std::span<const std::byte> bytes;  // In the file, or in `converted`.
    std::vector<std::byte> converted;
  };

  WorldState state_;
  std::vector<Row> rows_;
};

}  // namespace quark::engine
