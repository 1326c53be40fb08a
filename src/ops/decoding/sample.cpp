// Each column that is kept gets Gumbel noise added to its logit, and the largest sum wins. That
// needs no sorting and no running sum.
#include <numbers>

#include "kernels/random.h"
#include "kernels/rows/exponentials.h"
#include "kernels/rows/ranked.h"
#include "ops/decoding/decoding.h"

namespace quark::ops {
namespace {

/// Keeps the inverse of a tiny temperature finite.
constexpr float kLeastTemperature = 1e-30F;

/// The least logit that `top_k` and `top_p` keep.
float threshold_of(const Sample& op, const host::Row& logits, float temperature) {
  if (op.top_k == 0 && op.top_p == 1) return -kInfinity;
  std::vector<float> kept(std::begin(logits), std::end(logits));
  std::ranges::sort(kept, std::greater());
  if (op.top_k > 0 && op.top_k < std::ssize(kept))
    std::erase_if(kept, [least = kept[op.top_k - 1]](float logit) { return logit < least; });
  if (op.top_p == 1) return kept.back();
  std::vector<double> sums;
  double total = 0;
  for (const float logit : kept) sums.push_back(total += std::exp((logit - kept[0]) / temperature));
  return kept[std::ranges::lower_bound(sums, op.top_p * total) - sums.begin()];
}

int32_t draw(const Sample& op, int64_t row) {
  const host::Row logits = host::row_of(op.logits, row, op.logits.extent(0));
  const float largest = logits.max();
  if (std::isnan(host::sum_of(std::exp(logits - largest)))) return -1;
  if (op.temperature == 0)
    return static_cast<int32_t>(std::ranges::find(logits, largest) - std::begin(logits));

  const float temperature = std::max(op.temperature, kLeastTemperature);
  const float threshold = threshold_of(op, logits, temperature);
  const uint32_t seed = host::element_of<uint32_t>(op.seeds, row);
  const uint32_t position = host::element_of<uint32_t>(op.positions, row);
  std::pair<double, int32_t> best(-kInfinity, -1);
  std::array<uint32_t, 4> words{};
  for (uint32_t column = 0; column < logits.size(); ++column) {
    if (column % 4 == 0) words = philox<uint32_t>({column / 4, position, 0, 0}, seed, 0);
    if (logits[column] < threshold) continue;
    const double unit = ((words.at(column % 4) >> 8) | 1) * 0x1p-24;
    const double score = (logits[column] - largest) / temperature - std::log(-std::log(unit));
    if (score > best.first) best = {score, column};
  }
  return best.second;
}

void compute_on_host(const Sample& op) {
  host::for_each_row(op.logits,
                     [&](int64_t row) { host::element_of<int32_t>(op.out, row) = draw(op, row); });
}

struct Options {
  RowLayout layout;
  bool is_greedy;
  bool has_top_k;
  bool has_top_p;

  bool operator==(const Options&) const = default;
};

/// An integer in the order of the floats, with one for both zeros.
U32 key_of(F32 x) {
  return select(x < 0, bitcast<U32>(x) ^ 0xFFFFFFFFU, bitcast<U32>(x) | 0x80000000U);
}

/// The largest key such that the logits from there up have `wanted` of the weights. Each sweep
/// finds two of its bits.
U32 find_threshold(RowKernel& kernel, const Argument& logits, const Row::Terms& weights,
                   F32 wanted) {
  const int bits = logits.dtype == DType::kF32 ? 32 : logits.dtype == DType::kF16 ? 20 : 16;
  U32 threshold = 0;
  kernel.repeat(bits / 2, carry(threshold), [&](I32 round) {
    const U32 step = U32(1U << 30) >> bitcast<U32>(2 * round);
    const std::array<U32, 3> tried = {threshold + step, threshold + step * 2, threshold + step * 3};
    const Elements sums = kernel.sums(tried.size(), [&](const RowPart& part) {
      const Elements values = part.load(logits);
      const Elements own = weights(part);
      std::vector<Elements> terms;
      terms.reserve(tried.size());
      for (const U32 least : tried) {
        terms.push_back(map(
            values, own, [&](F32 x, F32 weight) { return select(key_of(x) >= least, weight, 0); }));
      }
      return terms;
    });
    for (size_t i = 0; i < tried.size(); ++i)
      threshold = select(sums[i] >= wanted, tried.at(i), threshold);
  });
  return threshold;
}

Elements gumbel_noise(const RowPart& part, int run, U32 seed, U32 position) {
  Elements noise;
  std::array<U32, 4> words;
  for (int i = 0; i < part.size(); ++i) {
    const U32 column = bitcast<U32>(part.column_of(i));
    if (i % std::min(run, 4) == 0) words = philox<U32>({column >> 2, position, 0, 0}, seed, 0);
    U32 word = words.at(i % 4);
    for (int other = 0; run < 4 && other < 4; ++other)
      word = select((column & 3) == other, words.at(other), word);
    noise.push_back(log2(minus_ln(convert<F32>(word >> 8 | 1) * 0x1p-24)) * -std::numbers::ln2);
  }
  return noise;
}

Ranked draw(RowKernel& kernel, const Arguments& arguments, const Options& options, F32 largest) {
  const Argument logits = arguments["logits"];
  const F32 factor = 1 / max(arguments.scalar("temperature"), kLeastTemperature);
  U32 threshold = 0;
  const auto scores = [&](const RowPart& part) {
    return part.masked(map(part.load(logits),
                           [&](F32 x) {
                             return select(key_of(x) >= threshold, (x - largest) * factor,
                                           -kInfinity);
                           }),
                       -kInfinity);
  };
  if (options.has_top_k) {
    const auto ones = [](const RowPart& part) {
      return part.masked(Elements(part.size(), F32(1)), 0);
    };
    threshold = find_threshold(kernel, logits, ones, convert<F32>(arguments.integer("top_k")));
  }
  if (options.has_top_p) {
    const auto chances = [&](const RowPart& part) { return exp_below(scores(part), 0); };
    const F32 wanted = kernel.sum(chances) * arguments.scalar("top_p");
    threshold = max(threshold, find_threshold(kernel, logits, chances, wanted));
  }
  const U32 seed = bitcast<U32>(kernel.load_int_for_row(arguments["seeds"]));
  const U32 position = bitcast<U32>(kernel.load_int_for_row(arguments["positions"]));
  return find_first(kernel, [&](const RowPart& part) {
    return scores(part) + gumbel_noise(part, options.layout.run, seed, position);
  });
}

void sample_kernel(const Arguments& arguments, const Options& options) {
  const Argument logits = arguments["logits"];
  const Argument out = arguments["out"];
  RowKernel kernel(options.layout, {logits});
  kernel.for_each_row([&](I32 row) {
    const Exponentials sums = sum_exponentials(kernel, logits);
    const Ranked winner =
        options.is_greedy
            ? find_first(kernel, [&](const RowPart& part) { return part.load(logits); })
            : draw(kernel, arguments, options, sums.largest);
    store_int(out.output().advanced(row, out.stride(0)),
              select(sums.total > 0, winner.column(), -1), kernel.is_leader());
    kernel.end_row();
  });
}

void launch_kernel(Queue& queue, const Sample& op) {
  const bool is_greedy = op.temperature == 0;
  launch(
      queue, detail::signature_of(op), sample_kernel,
      {RowLayout::choose({"sample", {op.logits}, {}}, target_of(queue)), is_greedy,
       !is_greedy && op.top_k > 0 && op.top_k < op.logits.extent(1), !is_greedy && op.top_p < 1});
}

}  // namespace

Signature detail::signature_of(const Sample& op) {
  return {
      .op = "sample",
      .fields = {{"logits", op.logits, "[M, N]"},
                 {"seeds", op.seeds, "i32 [M]"},
                 {"positions", op.positions, "i32 [M]"},
                 {"temperature", op.temperature, "finite"},
                 {"top_k", op.top_k},
                 {"top_p", op.top_p, "positive"},
                 {"out", op.out, "out i32 [M]"}},
      .doc =
          "Draws an i32 index from softmax(logits / temperature), or at 0 takes the largest.\n\n"
          "`top_k` keeps so many of the largest logits, and `top_p` then the fewest that have\n"
          "that share of their chances. Ties with the last are kept. A row's i32 seed and\n"
          "position alone give its random numbers. A row that has no softmax gives -1."};
}

void run(Queue& queue, const Sample& op) {
  const Validator check(queue, detail::signature_of(op));
  detail::check_columns(check);
  check.that(op.temperature >= 0, "'temperature' must not be negative, but got {}", op.temperature);
  check.that(op.top_k >= 0, "'top_k' must not be negative, but got {}", op.top_k);
  check.that(op.top_p <= 1, "'top_p' must be at most 1, but got {}", op.top_p);
  if (check.has_work()) dispatch(queue, op, compute_on_host, launch_kernel);
}

}  // namespace quark::ops
