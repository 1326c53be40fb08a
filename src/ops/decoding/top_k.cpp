#include <numeric>

#include "kernels/rows/ranked.h"
#include "ops/decoding/decoding.h"

namespace quark::ops {
namespace {

constexpr int kMostK = 1024;

void compute_on_host(const TopK& op) {
  const int64_t k = op.indices.extent(1);
  host::for_each_row(op.x, [&](int64_t row) {
    const host::Row x = host::row_of(op.x, row, op.x.extent(0));
    std::vector<int32_t> order(x.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::partial_sort(order, order.begin() + k, {}, [&](int32_t column) {
      const bool is_number = !std::isnan(x[column]);
      return std::tuple(is_number, is_number ? -x[column] : 0, column);
    });
    host::Row values(k);
    for (int64_t i = 0; i < k; ++i) values[i] = x[order[i]];
    std::copy_n(order.begin(), k, &host::element_of<int32_t>(op.indices, row));
    if (op.values) host::store_row(values, op.values, row);
  });
}

void top_k_kernel(const Arguments& arguments, const RowLayout& layout) {
  const Argument x = arguments["x"];
  const Argument values = arguments["values"];
  const Argument indices = arguments["indices"];
  const Row::Terms scores = [&](const RowPart& part) { return part.load(x); };
  RowKernel kernel(layout, {x});
  kernel.for_each_row([&](I32 row) {
    Ranked last{kInfinity, -kInfinity};
    kernel.repeat(indices.extent(1), carry(last), [&](I32 rank) {
      last = find_first(kernel, scores, last);
      const auto place = [&](const Argument& to) {
        return to.output().advanced(row, to.stride(0)) + rank;
      };
      store_int(place(indices), last.column(), kernel.is_leader());
      if (values) store_floats(place(values), {last.element()}, kernel.is_leader());
    });
    kernel.end_row();
  });
}

void launch_kernel(Queue& queue, const TopK& op) {
  RowProblem problem("top_k", {op.x}, {});
  problem.rereads = op.indices.extent(1) > 1;
  launch(queue, detail::signature_of(op), top_k_kernel,
         RowLayout::choose(problem, target_of(queue)));
}

}  // namespace

Signature detail::signature_of(const TopK& op) {
  return {"top_k",
          {{"x", op.x, "[M, N]"},
           {"values", op.values, "optional out [M, K]"},
           {"indices", op.indices, "out i32 [M, K]"}}};
}

void run(Queue& queue, const TopK& op) {
  const Validator check(queue, detail::signature_of(op));
  detail::check_columns(check);
  const int64_t most = std::min<int64_t>(check["N"], kMostK);
  check.that(check["K"] <= most, "k must be at most {}, but got {}", most, check["K"]);
  if (check.has_work()) dispatch(queue, op, compute_on_host, launch_kernel);
}

Signature detail::signature_of(const Argmax& op) {
  return {.op = "argmax",
          .fields = {{"x", op.x, "[M, N]"}, {"out", op.out, "out i32 [M]"}},
          .doc = "The i32 index of each row's first largest element. NaN is the largest of all."};
}

void run(Queue& queue, const Argmax& op) {
  const Validator check(queue, detail::signature_of(op));
  detail::check_columns(check);
  run(queue, TopK{.x = op.x, .indices = op.out.reshape({check["M"], 1})});
}

}  // namespace quark::ops
