#include "ops/sequence_attention/sequence_attention.h"

#include <bit>

#include "ops/dispatch.h"
#include "ops/validate.h"

namespace quark::ops {

void run(Queue& queue, const SequenceAttention& op) {
  const Validator check("attention", queue.device(), /*allows_empty=*/true);
  check.needs(ir::Capability::kMmaSync);
  check.required("queries", op.queries).any_float().shape({kAny, kAny, kAny, kAny});
  const int64_t sequences = op.queries.extent(0);
  const int64_t size = op.queries.extent(3);
  check.required("keys", op.keys)
      .any_float()
      .shape({op.block_table ? kAny : sequences, kAny, kAny, size});
  check.required("values", op.values).any_float().shape(op.keys.shape());
  check.required("out", op.out).any_float().shape(op.queries.shape());
  check.that(op.keys.extent(2) > 0 && op.queries.extent(2) % op.keys.extent(2) == 0,
             "the {} key heads must divide the {} query heads", op.keys.extent(2),
             op.queries.extent(2));
  check.optional("block_table", op.block_table)
      .type(DType::kI32)
      .shape({sequences, kAny})
      .contiguous(1);
  check.optional("lengths", op.lengths).type(DType::kI32).shape({sequences});
  check.that(op.window == 0 || (op.window > 0 && op.causal),
             "a window must be positive and needs 'causal', but got {}", op.window);
  check.that(std::isfinite(op.scale.value_or(1)), "'scale' must be finite");
  check.that(detail::capacity_of(op) < 1 << 30, "a sequence must have under 2^30 keys, but got {}",
             detail::capacity_of(op));

  const bool in_kernel = queue.device().info().target.has_value();
  for (const NamedTensor named : NamedTensors{
           {"queries", op.queries}, {"keys", op.keys}, {"values", op.values}, {"out", op.out}}) {
    Operand operand = check.required(named.name, named.tensor).contiguous(3);
    if (in_kernel) operand.aligned(3);
  }
  if (in_kernel) {
    check.required("queries", op.queries).activation_type();
    check.required("keys", op.keys).type(op.queries.dtype());
    check.required("values", op.values).type(op.queries.dtype());
    check.that(size >= 32 && size <= 512 && std::has_single_bit(static_cast<uint64_t>(size)),
               "the head size must be a power of two from 32 to 512, but got {}", size);
  }

  if (op.out.element_count() > 0)
    dispatch(queue, op, detail::compute_on_host, detail::launch_kernel);
}

}  // namespace quark::ops
