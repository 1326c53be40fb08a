#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "io/config.h"
#include "quark/core/control.h"
#include "runtime/device.h"

namespace quark::waypoint {

/// One world's part in a step.
struct StepRow {
  int32_t slot = 0;  // Which of the pools' places is the world's.
  int64_t frame = 0;
  uint64_t seed = 0;
  Control control;
  /// The row only fills its place in a batch. It works in a page that `frame` does not see.
  bool is_idle = false;
};

/// The pages that each world writes and reads, in all layers of one kind.
struct PageTable {
  Tensor written;
  Tensor segments;
};

/// Tensors with a row for each `StepRow`.
struct StepInputs {
  Tensor slots;
  Tensor noise_streams;
  Tensor time_rotations;
  Tensor controls;
  PageTable local;
  PageTable global;

  int64_t rows() const { return slots.extent(0); }
  StepInputs first(int64_t count) const;
};

/// All that differs from one step to the next, as a few hundred bytes for each world. One recorded
/// graph therefore serves any worlds at any age.
class StepTable {
 public:
  StepTable(Device& device, const io::Config& config, int64_t max_rows);

  /// For recording a batch of so many rows.
  StepInputs inputs(int64_t rows) const { return columns_.first(rows); }
  /// One upload. Throws an `InputError` for a bad control before anything reaches the device.
  void write(Stream& stream, std::span<const StepRow> rows);

 private:
  void write_row(int64_t index, const StepRow& row);
  template <class T>
  void set(const Tensor& column, int64_t index, const std::vector<T>& values);

  io::Config config_;
  StepInputs columns_;
  Tensor memory_;
  std::vector<std::byte> mirror_;
};

}  // namespace quark::waypoint
