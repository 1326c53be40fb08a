#include "ops/split_qkv/split_qkv.h"

#include <bit>
#include <utility>

#include "ops/dispatch.h"
#include "ops/rows/on_host.h"
#include "ops/rows/validate.h"

namespace quark::ops {
namespace {

using host::Row;

void normalise(Row& values, const Row& weight, float epsilon) {
  for (size_t first = 0; first < values.size(); first += weight.size()) {
    const std::slice span(first, weight.size(), 1);
    const Row part = values[span];
    values[span] = part * weight * host::inverse_rms(part, epsilon);
  }
}

void rotate(Row& values, const Row& cos, const Row& sin, bool halves) {
  const size_t pairs = cos.size();
  for (size_t head = 0; head < values.size(); head += 2 * pairs) {
    const std::slice firsts(head, pairs, halves ? 1 : 2);
    const std::slice seconds(head + (halves ? pairs : 1), pairs, firsts.stride());
    const Row a = values[firsts];
    const Row b = values[seconds];
    values[firsts] = a * cos - b * sin;
    values[seconds] = b * cos + a * sin;
  }
}

}  // namespace

void run(Queue& queue, const SplitQkv& op) {
  const RowValidator check("split_qkv", queue.device(), "packed", op.packed);
  check.required("queries", op.queries).any_float().shape({check.rows, kAny, kAny}).aligned_rows();
  const int64_t size = op.queries.extent(2);
  check.that(size >= 16 && size <= 256 && std::has_single_bit(static_cast<uint64_t>(size)),
             "the head size must be a power of two from 16 to 256, but got {}", size);
  check.required("keys", op.keys)
      .any_float()
      .shape({op.offset ? kAny : check.rows, kAny, size})
      .aligned_rows();
  check.required("values", op.values).any_float().shape(op.keys.shape()).aligned_rows();
  const int64_t heads = op.queries.extent(1);
  const int64_t key_heads = op.keys.extent(1);
  check.that(heads > 0 && key_heads > 0, "there must be heads, but got {} and {}", heads,
             key_heads);
  check.required("packed", op.packed).shape({kAny, (heads + 2 * key_heads) * size}).aligned_rows();
  check.one_row("bias", op.bias);
  check.optional("bias", op.bias).aligned_rows();

  const auto check_weight = [&](std::string_view name, const Tensor& weight, int64_t count) {
    check.optional(name, weight).any_float().shape({1, kAny}).aligned_rows();
    check.that(!weight || weight.extent(1) == size || weight.extent(1) == count * size,
               "'{}' must have {} or {} columns, but got {}", name, size, count * size,
               to_string(weight));
  };
  check_weight("query_weight", op.query_weight, heads);
  check_weight("key_weight", op.key_weight, key_heads);
  check.epsilon(op.epsilon);
  if (op.cos || op.sin) {
    check.required("cos", op.cos).any_float().shape({check.rows, size / 2}).aligned_rows();
    check.required("sin", op.sin).any_float().shape({check.rows, size / 2}).aligned_rows();
  }
  check.optional("offset", op.offset).type(DType::kI32).shape({1});

  if (!check.is_empty()) dispatch(queue, op, detail::compute_on_host, detail::launch_kernel);
}

std::array<detail::Section, 3> detail::sections_of(const SplitQkv& op) {
  int64_t end = 0;
  const auto next = [&](const Tensor& weight, const Tensor& to) -> Section {
    const int64_t begin = std::exchange(end, end + to.extent(1) * to.extent(2));
    return {op.packed.slice(1, begin, end), op.bias ? op.bias.slice(1, begin, end) : Tensor(),
            weight, to.reshape({to.extent(0), end - begin})};
  };
  return {next(op.query_weight, op.queries), next(op.key_weight, op.keys), next({}, op.values)};
}

void detail::compute_on_host(const SplitQkv& op) {
  const std::array<Section, 3> sections = sections_of(op);
  host::for_each_row(op.packed, [&](int64_t token) {
    const auto of = [&](const Tensor& operand) {
      return host::row_of(operand, token, op.packed.extent(0));
    };
    for (const SectionIndex index : {kQueries, kKeys, kValues}) {
      const auto& [from, bias, weight, to] = sections[index];
      Row values = of(from);
      if (bias) values += of(bias);
      if (weight) normalise(values, of(weight), op.epsilon);
      if (op.cos && index != kValues) rotate(values, of(op.cos), of(op.sin), op.rotates_halves);
      const int64_t row = token + (op.offset && index != kQueries ? *op.offset.data<int32_t>() : 0);
      if (row >= 0 && row < to.extent(0)) host::store_row(values, to, row);
    }
  });
}

}  // namespace quark::ops
