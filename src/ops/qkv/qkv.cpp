#include "ops/qkv/qkv.h"
#include "ops/gemm/projection.h"

namespace quark::ops {
namespace {

Tile::Neighbours rotate(Tile::Neighbours x, Tile::Neighbours angle) {
  const auto [cos, sin] = angle;
  return {x[0] * cos - x[1] * sin, x[0] * sin + x[1] * cos};
}

/// The epilogue. Each of its tiles is one head, of queries, keys or values.
class Heads {
 public:
  Heads(const Arguments& arguments, const GemmPlan& plan)
      : arguments_(arguments),
        has_early_scales_(arguments["value_scales"] &&
                          (plan.mma == MmaKind::kWgmma || plan.problem.requantizes)),
        rows_(arguments["a"].extent(0)),
        key_heads_(arguments["keys"].extent(1)),
        tokens_(arguments["keys"].extent(2)),
        size_(arguments["keys"].extent(3)),
        query_heads_(arguments["weight"].extent(0) / size_ - 2 * key_heads_) {}

  Epilogue epilogue() const {
    return {.prepare = [this](const TileCoord& coord) { return prepare(coord); },
            .registers = has_early_scales_ ? 16 : 0,
            .registers_per_fragment = kAllRows};
  }

 private:
  using Store = std::function<void(const Tile&)>;

  Epilogue::Finish prepare(const TileCoord& coord) const {
    const I32 head = coord.column / size_;
    const I32 key_head = head - query_heads_;
    const I32 value_head = key_head - key_heads_;
    const TileCoord within_head = coord.at_column(0);
    const Tile angles = load_angles_or_scales(within_head, value_head);
    const Destination keys(page_rows(arguments_["keys"], key_head), within_head);
    const Store finish_value = prepare_value(within_head, value_head, angles);

    return [=, this](const Tile& x) {
      const auto finish_query_or_key = [&] {
        const F32 gain =
            select(key_head < 0, arguments_.scalar("query_scale"), arguments_.scalar("key_scale"));
        const Tile factor =
            map(row_mean(x * x), [](F32 mean) { return inverse_rms(mean, kRmsEpsilon); }) * gain;
        const Tile turned = map_neighbours(x, angles, rotate) * factor;
        const Argument queries = arguments_["queries"];
        if_else(
            key_head >= 0, [&] { keys.store(turned); },
            [&] {
              if (queries) store(output_matrix(queries), turned);
            });
      };
      // A block's last tile may reach past the last head.
      if_else(value_head < 0, finish_query_or_key,
              [&] { if_then(value_head < key_heads_, [&] { finish_value(x); }); });
      return x;
    };
  }

  Store prepare_value(const TileCoord& within_head, I32 head, const Tile& scales) const {
    const TileCoord among_values = within_head.at_column(head * size_);
    const Argument first_values = arguments_["first_values"];
    const Argument value_mix = arguments_["value_mix"];
    const F32 mix = value_mix ? load_float(value_mix.input()) : 0;
    std::optional<PackedTile> first;
    if (value_mix) first = load_packed(input_matrix(first_values), among_values, head >= 0);

    return [=, this, write = prepare_page(within_head, head)](const Tile& x) {
      const Tile mixed = first ? x + (unpack(*first, among_values) - x) * mix : x;
      write(
          has_early_scales_
              ? mixed * scales
              : multiply(grouped(arguments_["value_scales"], rows_)).prepare(among_values)(mixed));
      if (first_values && !first) Destination(output_matrix(first_values), among_values).store(x);
    };
  }

  Store prepare_page(const TileCoord& coord, I32 head) const {
    const Argument values = arguments_["values"];
    const Matrix rows = page_rows(values, head);
    if (values.stride(3) == 1) {
      return [destination = Destination(rows, coord)](const Tile& x) { destination.store(x); };
    }
    const Pointer start = rows.start_of(min(coord.row, rows_ - 1));
    const Bool exists = (coord.row < rows_) & rows.has_row(coord.row);
    return [=, this](const Tile& x) { store_transposed(start, tokens_, x, exists); };
  }

  /// A head of values needs no angles, so its scales come in their registers.
  Tile load_angles_or_scales(const TileCoord& coord, I32 value_head) const {
    const Argument scales = arguments_["value_scales"];
    const auto load_half = [&](int half, const std::function<Pointer(I32)>& angles_of) {
      const auto start_of = [&](I32 row) {
        if (!has_early_scales_) return angles_of(row);
        return select(
            value_head < 0, angles_of(row),
            scales.input() + (min(value_head, key_heads_ - 1) * size_ + half * size_ / 2));
      };
      return load({rows_, size_ / 2, start_of}, coord.column_range(0, size_ / 2));
    };
    const Matrix by_token = input_matrix(arguments_["token_angles"]);
    const Tile first = load_half(0, [&](I32 row) { return by_token.start_of(row % tokens_); });
    const Matrix by_world = grouped_matrix(arguments_["world_angles"], rows_);
    const auto of_world = [&](I32 row) {
      return by_world.start_of(tokens_ % coord.rows == 0 ? min(coord.row, rows_ - 1) : row);
    };
    return join_columns(first, load_half(1, of_world));
  }

  /// Where a head's rows begin, in each world's page of the cache.
  Matrix page_rows(const Argument& cache, I32 head) const {
    return {rows_, size_,
            [=, this](I32 row) {
              return cache.output()
                  .advanced(page_of(row) * key_heads_ + head, int64_t{tokens_} * size_)
                  .advanced(row % tokens_, cache.stride(2));
            },
            [=, this](I32 row) { return is_index(page_of(min(row, rows_ - 1)), cache.extent(0)); }};
  }

  I32 page_of(I32 row) const {
    const Argument pages = arguments_["pages"];
    return load_int(pages.input().advanced(row / tokens_, pages.stride(0)));
  }

  const Arguments& arguments_;
  bool has_early_scales_;  // `mma.sync` has no registers to spare for angles that heads do not
                           // share.
  int rows_;
  int key_heads_;
  int tokens_;
  int size_;
  int query_heads_;
};

void qkv_kernel(const Arguments& arguments, const GemmPlan& plan) {
  const Projection projection(arguments, plan);
  const Heads heads(arguments, plan);
  projection.build(projection.scale_and_bias() | heads.epilogue());
}

Signature signature_of(const Qkv& op) {
  Signature signature =
      detail::signature_of(op.projection)
          .named("qkv")
          .with({{"out", op.projection.out, "optional"},
                 {"keys", op.keys, "out mma aligned [P, Hkv, T, D]"},
                 {"values", op.values, "out mma strided [P, Hkv, T, D]"},
                 {"queries", op.queries, "optional out mma aligned [M, *]"},
                 {"pages", op.pages, "i32 [worlds]"},
                 {"token_angles", op.token_angles, "f32 aligned [T, *]"},
                 {"world_angles", op.world_angles, "f32 aligned [*, *]"},
                 {"query_scale", op.query_scale},
                 {"key_scale", op.key_scale},
                 {"first_values", op.first_values,
                  op.value_mix ? "aligned [M, *]" : "optional aligned [M, *]"},
                 {"value_mix", op.value_mix, "optional f32 [1]"},
                 {"value_scales", op.value_scales, "optional f32 aligned [1, *]"}});
  signature.dynamic = "";
  signature.allows_empty = false;
  return signature;
}

void launch_kernel(Queue& queue, const Qkv& op) {
  GemmProblem problem = problem_of(op.projection, static_cast<int>(op.keys.extent(3)));
  problem.op = "qkv";
  problem.epilogue_registers = problem.requantizes ? 24 : 0;
  const double page_bytes = bytes_of(op.keys.select(0, 0)) + bytes_of(op.values.select(0, 0));
  const double bytes = bytes_of(op.projection.a) + bytes_of(op.projection.weight) +
                       bytes_of(op.first_values) + bytes_of(op.queries) +
                       page_bytes * static_cast<double>(op.pages.extent(0));
  launch_gemm(queue, op.projection, signature_of(op), qkv_kernel, problem, bytes);
}

}  // namespace

void run(Queue& queue, const Qkv& op) {
  const Validator check(queue, signature_of(op));
  detail::check_gemm(check, op.projection);
  const int64_t size = check["D"];
  const int64_t key_columns = check["Hkv"] * size;
  check.head_size(size);
  check.that(check["M"] == check["worlds"] * check["T"],
             "'a' must have a row for each of {} x {} tokens, but got {}", check["worlds"],
             check["T"], check["M"]);
  check("values").any_float().pages();
  check("queries").extent_multiple(1, size).apart_from("a", op.projection.a);
  check("weight").shape({(op.queries ? op.queries.extent(1) : 0) + 2 * key_columns, check["K"]});
  check("token_angles").shape({kAny, size / 2});
  check("world_angles").shape({check["worlds"], size / 2});
  check("first_values")
      .type(queue.device().activation_type(DType::kBf16))
      .shape({kAny, key_columns});
  check("value_scales").shape({1, key_columns});

  Qkv whole = op;
  whole.projection.constant_weight = true;
  dispatch(queue, whole, detail::compute_on_host, launch_kernel);
}

void add_qkv_ops(OpList& list) { list.add<Qkv>(signature_of); }

}  // namespace quark::ops
