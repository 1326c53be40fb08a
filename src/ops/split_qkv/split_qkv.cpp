#include <bit>
#include <string>
#include <utility>

#include "ops/define.h"
#include "quark/ops/split_qkv.h"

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

/// The queries', keys' or values' share of the op, as matrices.
struct Section {
  Tensor from;
  Tensor bias;
  Tensor weight;
  Tensor to;
};

enum SectionIndex : uint8_t { kQueries, kKeys, kValues };

std::array<Section, 3> sections_of(const SplitQkv& op) {
  int64_t end = 0;
  const auto next = [&](const Tensor& weight, const Tensor& to) -> Section {
    const int64_t begin = std::exchange(end, end + to.extent(1) * to.extent(2));
    return {op.packed.slice(1, begin, end), op.bias ? op.bias.slice(1, begin, end) : Tensor(),
            weight, to.reshape({to.extent(0), end - begin})};
  };
  return {next(op.query_weight, op.queries), next(op.key_weight, op.keys), next({}, op.values)};
}

void compute_on_host(const SplitQkv& op) {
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

/// A head then lies within a warp, and a thread has the same place in each head that it meets.
constexpr int kRun = 8;

struct Options {
  RowLayout layout;
  int head_size;

  bool operator==(const Options&) const = default;
};

Elements normalise_heads(Elements values, const Options& options, F32 epsilon) {
  for (auto run = values.begin(); run != values.end(); run += kRun) {
    const Elements own(run, run + kRun);
    const F32 squares = sum_over_lanes(sum_of(own * own), options.head_size / kRun);
    std::ranges::copy(own * inverse_rms(squares * (1.0 / options.head_size), epsilon), run);
  }
  return values;
}

/// RoPE, for one token.
class Rotation {
 public:
  Rotation(const Arguments& arguments, const Options& options, I32 token, I32 place)
      : halves_(arguments.option<bool>("rotates_halves")),
        lanes_in_half_(options.head_size / 2 / kRun) {
    const int half = options.head_size / 2;
    const auto load = [&](const Argument& table) {
      const Pointer start = table.input().advanced(min(token, table.size(0) - 1), table.stride(0));
      return halves_ ? load_floats(start + place % half, kRun)
                     : load_floats(start + place / 2, kRun / 2);
    };
    const std::vector<F32> cos = load(arguments["cos"]);
    const std::vector<F32> sin = load(arguments["sin"]);
    for (int i = 0; i < kRun; ++i) {
      const int pair = halves_ ? i : i / 2;
      const Bool is_first = halves_ ? place < half : Bool(i % 2 == 0);
      cos_.push_back(cos[pair]);
      signed_sin_.push_back(sin[pair] * select(is_first, F32(-1), 1));
    }
  }

  Elements operator()(const Elements& values) const {
    Elements rotated;
    for (size_t i = 0; i < values.size(); ++i) {
      const F32 partner = halves_ ? shuffle_xor(values[i], lanes_in_half_) : values[i ^ 1];
      rotated.push_back(values[i] * cos_[i % kRun] + partner * signed_sin_[i % kRun]);
    }
    return rotated;
  }

 private:
  bool halves_;
  int lanes_in_half_;
  Elements cos_;
  Elements signed_sin_;
};

void split_section(const Arguments& arguments, const Options& options, int section, I32 block) {
  const auto own = [&](const char* name) { return arguments[name + std::to_string(section)]; };
  const Argument from = own("from");
  const Argument bias = own("bias");
  const Argument weight = own("weight");
  const Argument to = own("to");
  const Argument offset = arguments["offset"];
  const F32 epsilon = arguments.scalar("epsilon");
  const bool norms_heads = weight && weight.extent(1) == options.head_size;
  const I32 place = thread_index() * kRun % options.head_size;
  const auto input = [&](const RowPart& part) {
    return bias ? part.load(from) + part.load(bias) : part.load(from);
  };

  RowKernel kernel(options.layout, {from, bias}, block);
  kernel.for_each_row([&](I32 token) {
    const I32 row = offset && section != kQueries ? token + load_int(offset.input()) : token;
    std::optional<Rotation> rotation;
    if (arguments["cos"] && section != kValues) rotation.emplace(arguments, options, token, place);
    F32 factor = 1;
    if (weight && !norms_heads) {
      const F32 squares =
          kernel.sum([&](const RowPart& part) { return input(part) * input(part); });
      factor = inverse_rms(squares * (1.0 / from.extent(1)), epsilon);
    }
    kernel.last_sweep([&](const RowPart& part) {
      Elements y =
          norms_heads ? normalise_heads(input(part), options, epsilon) : input(part) * factor;
      if (weight) {
        y = y *
            part.load([&](I32 column) { return weight.input() + (norms_heads ? place : column); });
      }
      part.store([&](I32 column) { return to.output().advanced(row, to.stride(0)) + column; },
                 rotation ? (*rotation)(y) : y, (row >= 0) & (row < to.size(0)));
    });
  });
}

void split_qkv_kernel(const Arguments& arguments, const Options& options) {
  const Extent tokens = arguments["from0"].size(0);
  for_each_segment(options.layout, {tokens, tokens, tokens}, [&](int section, I32 block) {
    split_section(arguments, options, section, block);
  });
}

void launch_kernel(Queue& queue, const SplitQkv& op) {
  const auto [q, k, v] = sections_of(op);
  RowProblem widest("split_qkv", {q.from.extent(1) > k.from.extent(1) ? q.from : k.from}, {});
  widest.run = kRun;
  constexpr std::string_view kRows = "[M]";
  // clang-format off
  launch(queue,
         {"split_qkv",
          {{"from0", q.from, kRows}, {"from1", k.from, kRows}, {"from2", v.from, kRows},
           {"bias0", q.bias},        {"bias1", k.bias},        {"bias2", v.bias},
           {"weight0", q.weight},    {"weight1", k.weight},    {"weight2", v.weight},
           {"to0", q.to, kRows},     {"to1", k.to, kRows},     {"to2", v.to, kRows},
           {"cos", op.cos, kRows},   {"sin", op.sin, kRows},   {"offset", op.offset},
           {"epsilon", op.epsilon},  {"rotates_halves", op.rotates_halves}}},
         split_qkv_kernel, {RowLayout::within_block(widest), static_cast<int>(op.queries.extent(2))});
  // clang-format on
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
  if (check["T"] > 0) dispatch(queue, op, compute_on_host, launch_kernel);
}

void add_split_qkv_ops(OpList& list) { list.add<SplitQkv>(signature_of); }

}  // namespace quark::ops
