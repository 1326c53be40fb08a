#include "ops/activation.h"
#include "ops/product/linear.h"
#include "ops/qkv/qkv.h"

namespace quark::ops {

using namespace lang;

namespace {

struct Options {
  MainLoop loop;
  float query_scale;

  bool operator==(const Options&) const = default;
};

Tile::Neighbours rotate(Tile::Neighbours x, Tile::Neighbours angle) {
  const auto [cos, sin] = angle;
  return {x[0] * cos - x[1] * sin, x[0] * sin + x[1] * cos};
}

/// The epilogue. Each of its windows is one head, of queries, keys or values.
class Heads {
 public:
  Heads(const Arguments& arguments, float query_scale)
      : arguments_(arguments),
        query_scale_(query_scale),
        rows_(arguments["a"].extent(0)),
        key_heads_(arguments["keys"].extent(1)),
        tokens_(arguments["keys"].extent(2)),
        size_(arguments["keys"].extent(3)),
        query_heads_(arguments["weight"].extent(0) / size_ - 2 * key_heads_) {}

  Epilogue epilogue() const {
    return {size_, size_ / 2, [this](const Window& window) { return prepare(window); }};
  }

 private:
  Epilogue::Finish prepare(const Window& window) const {
    const I32 head = window.column / size_;
    const I32 value_head = head - (query_heads_ + key_heads_);
    const Window within_head = window.at_column(0);
    const Window among_values = window.at_column(value_head * size_);

    const Destination destination(rows_of(head), within_head);
    const Tile angles = load_angles(within_head);
    const Argument first_values = arguments_["first_values"];
    const Argument value_mix = arguments_["value_mix"];
    const F32 mix = value_mix ? load_float(value_mix.input()) : 0;
    std::optional<PackedTile> mixed_in;
    if (value_mix)
      mixed_in = load_packed(input_matrix(first_values), among_values, value_head >= 0);

    return [=, this](const Tile& x) {
      const auto finish_query_or_key = [&] {
        const F32 gain = select(head < query_heads_, F32(query_scale_), 1);
        const Tile factor = rsqrt(row_mean(x * x) + kRmsEpsilon) * gain;
        destination.store(map_neighbours(x, angles, rotate) * factor);
      };
      const auto finish_value = [&] {
        destination.store(mixed_in ? x + (unpack(*mixed_in, window) - x) * mix : x);
        if (first_values && !mixed_in)
          Destination(output_matrix(first_values), among_values).store(x);
      };
      // A block's last tile may reach past the last head.
      if_else(value_head < 0, finish_query_or_key,
              [&] { if_then(value_head < key_heads_, finish_value); });
    };
  }

  Tile load_angles(const Window& window) const {
    const Window half = window.column_range(0, size_ / 2);
    const Matrix by_token = input_matrix(arguments_["token_angles"]);
    const Matrix of_tokens{rows_, by_token.columns,
                           [&](I32 row) { return by_token.start_of(row % tokens_); }};
    return join_columns(load(of_tokens, half),
                        load(grouped_matrix(arguments_["world_angles"], rows_), half));
  }

  /// Where a head's rows go: among the queries, or to each world's page of the cache.
  Matrix rows_of(I32 head) const {
    return {rows_, size_, [=, this](I32 row) {
              const Argument pages = arguments_["pages"];
              const Argument queries = arguments_["queries"];
              const I32 page = load_int(pages.input().advanced(row / tokens_, pages.stride(0)));
              const Bool is_key = head < query_heads_ + key_heads_;
              const I32 key_head = head - query_heads_ - select(is_key, I32(0), key_heads_);
              const Pointer cached =
                  select(is_key, arguments_["keys"].output(), arguments_["values"].output())
                      .advanced(page * key_heads_ + key_head, int64_t{tokens_} * size_)
                      .advanced(row % tokens_, size_);
              if (!queries) return cached;
              return select(head < query_heads_,
                            output_matrix(queries).start_of(row) + head * size_, cached);
            }};
  }

  const Arguments& arguments_;
  float query_scale_;
  int rows_;
  int key_heads_;
  int tokens_;
  int size_;
  int query_heads_;
};

void qkv_kernel(const Arguments& arguments, const Options& options) {
  const Heads heads(arguments, options.query_scale);
  build_linear(arguments, options.loop, /*constant_weight=*/true, heads.epilogue());
}

}  // namespace

void detail::launch_kernel(Queue& queue, const Qkv& op) {
  const auto head_size = static_cast<int>(op.keys.extent(3));
  const Options options{choose_main_loop("qkv", op.a, op.weight, head_size, target_of(queue)),
                        op.query_scale};
  launch(queue, "qkv", qkv_kernel, options,
         {{"a", op.a},
          {"weight", op.weight},
          {"a_squares", op.a_squares},
          {"bias", op.bias},
          {"token_angles", op.token_angles},
          {"world_angles", op.world_angles},
          {"pages", op.pages},
          {"first_values", op.first_values},
          {"value_mix", op.value_mix},
          {"queries", op.queries},
          {"keys", op.keys},
          {"values", op.values}});
}

}  // namespace quark::ops
