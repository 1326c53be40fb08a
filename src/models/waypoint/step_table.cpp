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
  const std::vector<int64_t> frames =
      row.is_idle ? std::vector{row.frame + 1} : ring.visible_frames(row.frame);
  std::vector<int32_t> segments = {static_cast<int32_t>(frames.size())};
  for (const int64_t frame : frames) {
    segments.push_back(static_cast<int32_t>(row.slot * ring.pages() + ring.page_of(frame)));
  }
  return segments;
}

}  // namespace

StepTable::StepTable(Device& device, const io::Config& config, int64_t max_rows) : config_(config) {
  columns_ = Arena::lay_out(device, [&](Arena& arena) {
    const auto page_table = [&](const Ring& ring) {
      return PageTable{.written = arena.take(DType::kI32, {max_rows}),
                       .segments = arena.take(DType::kI32, {max_rows, 1 + ring.most_visible()})};
    };
    memory_ = arena.memory();
    return StepInputs{.slots = arena.take(DType::kI32, {max_rows}),
                      .noise_streams = arena.take(DType::kI32, {max_rows, 4}),
                      .time_rotations = arena.take(DType::kF32, {max_rows, config.head_size() / 2}),
                      .controls = arena.take(device.activation_type(DType::kBf16),
                                             {max_rows, padded_control_features(config)}),
                      .local = page_table(Ring::local(config)),
                      .global = page_table(Ring::global(config))};
  });
  mirror_.resize(memory_.span_bytes());
}

StepInputs StepInputs::first(int64_t count) const {
  const auto cut = [&](const Tensor& column) { return column.slice(0, 0, count); };
  return {.slots = cut(slots),
          .noise_streams = cut(noise_streams),
          .time_rotations = cut(time_rotations),
          .controls = cut(controls),
          .local = {cut(local.written), cut(local.segments)},
          .global = {cut(global.written), cut(global.segments)}};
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
