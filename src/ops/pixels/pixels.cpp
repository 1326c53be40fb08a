#include "ops/pixels/pixels.h"

#include "ops/dispatch.h"
#include "ops/validate.h"

namespace quark::ops {
namespace {

void validate(const Validator& check, const Tensor& pixels, const Tensor& cells) {
  check.required("pixels", pixels).type(DType::kU8).shape({kAny, kAny, kAny, 3}).contiguous();
  check.required("cells", cells)
      .any_float()
      .shape({pixels.extent(0), kAny, kAny, kCellChannels})
      .aligned();
}

}  // namespace

void run(Queue& queue, const PixelsToCells& op) {
  validate({"pixels_to_cells", queue.device()}, op.pixels, op.cells);
  dispatch(queue, op, detail::compute_on_host, detail::launch_kernel);
}

void run(Queue& queue, const CellsToPixels& op) {
  validate({"cells_to_pixels", queue.device()}, op.pixels, op.cells);
  dispatch(queue, op, detail::compute_on_host, detail::launch_kernel);
}

}  // namespace quark::ops
