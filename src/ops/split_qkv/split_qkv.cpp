#include "ops/split_qkv/split_qkv.h"

#include <bit>
#include <utility>

#include "ops/define.h"
#include "ops/rows/on_host.h"

namespace quark::ops {
namespace {

using host::Row;

Signature signature_of(const SplitQkv& op) {
  return {"split_qkv",
          {{"packed", op.packed, "aligned_rows [T, N]"},
           {"bias", op.bias, "optional aligned_rows [1, N]"},
           {"query_weight", op.query_weight, "optional aligned_rows [1, *]"},
           {"key_weight", op.key_weight, "optional aligned_rows [1, *]"},
           {"epsilon", op.epsilon, "positive"},
           {"cos", op.cos, op.sin ? "aligned_rows [T, pairs]" : "optional aligned_rows [T, pairs]"},
           {"sin", op.sin, op.cos ? "aligned_rows [T, pairs]" : "optional"},
           {"rotates_halves", op.rotates_halves},
           {"offset", op.offset, "optional i32 [1]"},
           {"queries", op.queries, "out aligned_rows [T, H, D]"},
           {"keys", op.keys,
            op.offset ? "out aligned_rows [*, Hkv, D]" : "out aligned_rows [T, Hkv, D]"},
           {"values", op.values, "out aligned_rows [*, Hkv, D]"}}};
}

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
  const Validator check(queue, signature_of(op));
  const int64_t size = check["D"];
  check.that(size >= 16 && size <= 256 && std::has_single_bit(static_cast<uint64_t>(size)),
             "the head size must be a power of two from 16 to 256, but got {}", size);
  check.that(check["H"] > 0 && check["Hkv"] > 0, "there must be heads, but got {} and {}",
             check["H"], check["Hkv"]);
  check("packed").shape({kAny, (check["H"] + 2 * check["Hkv"]) * size});
  check("values").shape(op.keys.shape());
  check("cos").shape({kAny, size / 2});
  const auto check_weight = [&](std::string_view name, const Tensor& weight, int64_t count) {
    check.that(!weight || weight.extent(1) == size || weight.extent(1) == count * size,
               "'{}' must have {} or {} columns, but got {}", name, size, count * size,
               to_string(weight));
  };
  check_weight("query_weight", op.query_weight, check["H"]);
  check_weight("key_weight", op.key_weight, check["Hkv"]);
  if (check["T"] > 0) dispatch(queue, op, detail::compute_on_host, detail::launch_kernel);
}

void add_split_qkv_ops(OpList& list) { list.add<SplitQkv>(signature_of); }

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
