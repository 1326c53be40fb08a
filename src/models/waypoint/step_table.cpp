#include "models/waypoint/step_table.h"

#include <type_traits>

#include "core/convert.h"
#include "models/arena.h"
#include "models/waypoint/embeddings.h"
#include "models/waypoint/ring.h"

namespace quark::waypoint {
namespace {

int32_t low_word(uint64_t value) { return static_cast<int32_t>(value); }
int32_t high_word(uint64_t value) { return static_cast<int32_t>(value >> 32); }

/// As `ops::Attention` takes them: a count, and then the pages, the frame's own last.
std::vector<int32_t> segments_of(const Ring& ring, const StepRow& row) {
  const std::vector<int64_t> frames = ring.visible_frames(row.frame);
  std::vector<int32_t> segments = {static_cast<int32_t>(frames.size())};
  for (const int64_t frame : frames) {
    segments.push_back(static_cast<int32_t>(row.slot * ring.pages() + ring.page_of(frame)));
  }
  return segments;
}

}  // namespace

StepTable::StepTable(Device& device, const io::Config& config, int64_t max_worlds)
    : config_(config) {
  columns_ = Arena::lay_out(device, [&](Arena& arena) {
    const auto page_table = [&](const Ring& ring) {
      return PageTable{.written = arena.take(DType::kI32, {max_worlds}),
                       .segments = arena.take(DType::kI32, {max_worlds, 1 + ring.pages()})};
    };
    memory_ = arena.memory();
    return StepInputs{
        .slots = arena.take(DType::kI32, {max_worlds}),
        .noise_streams = arena.take(DType::kI32, {max_worlds, 4}),
        .time_rotations = arena.take(DType::kF32, {max_worlds, config.head_size() / 2}),
        .controls = arena.take(device.activation_type(DType::kBf16),
                               {max_worlds, padded_control_features(config)}),
        .local = page_table(Ring::local(config)),
        .global = page_table(Ring::global(config))};
  });
  mirror_.resize(memory_.span_bytes());
}

StepInputs StepTable::inputs(int64_t worlds) const {
  const auto rows = [&](const Tensor& column) { return column.slice(0, 0, worlds); };
  return {.slots = rows(columns_.slots),
          .noise_streams = rows(columns_.noise_streams),
          .time_rotations = rows(columns_.time_rotations),
          .controls = rows(columns_.controls),
          .local = {rows(columns_.local.written), rows(columns_.local.segments)},
          .global = {rows(columns_.global.written), rows(columns_.global.segments)}};
}

void StepTable::write(Stream& stream, std::span<const StepRow> rows) {
  for (int64_t index = 0; index < std::ssize(rows); ++index) write_row(index, rows[index]);
  stream.upload(memory_, mirror_);
}

void StepTable::write_row(int64_t index, const StepRow& row) {
  const auto set_pages = [&](const PageTable& table, const Ring& ring) {
    const std::vector<int32_t> segments = segments_of(ring, row);
    set(table.segments, index, segments);
    set<int32_t>(table.written, index, {segments.back()});
  };
  set<int32_t>(columns_.slots, index, {row.slot});
  set<int32_t>(
      columns_.noise_streams, index,
      {low_word(row.seed), high_word(row.seed), low_word(row.frame), high_word(row.frame)});
  set(columns_.time_rotations, index, time_rotations(config_, row.frame));
  set(columns_.controls, index, control_features(config_, row.control));
  set_pages(columns_.local, Ring::local(config_));
  set_pages(columns_.global, Ring::global(config_));
}

template <class T>
void StepTable::set(const Tensor& column, int64_t index, const std::vector<T>& values) {
  const ptrdiff_t offset = column.select(0, index).address() - memory_.address();
  convert_elements(values.data(), std::is_same_v<T, float> ? DType::kF32 : DType::kI32,
                   &mirror_[offset], column.dtype(), std::ssize(values));
}

}  // namespace quark::waypoint
