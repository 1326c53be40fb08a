// A mixture of experts: the whole layer, and its steps. Counts stay on the device, so all of it can
// be captured in a graph.
//
// T tokens each get k of E experts, where k <= E <= 512. *Assignment* t k + r is token t's r-th.
#pragma once

#include <cstdint>
#include <optional>

#include "quark/ops/linear.h"

namespace quark::ops {

/// In all of them, ties go to the lowest index. A token whose logits have no softmax, as they hold
/// a NaN or +inf, or nothing but -inf, gets weights of NaN and has no part in the others' routing.
/// With `kBalanced`, its experts may be -1.
enum class Routing : uint8_t {
  /// Each token gets its own top k.
  kCorrect,
  /// An expert takes at most T k / E tokens, rounded up to 32. In order, each token gets its top k
  /// among those with room, and keeps the weights of its own top k. If fewer have room, the rest
  /// are -1, with a weight of 0.
  kBalanced,
  /// All get the k whose softmax probabilities have the largest sums over the tokens.
  kSharedExperts,
};

struct Route {
  Tensor logits;  // [T, E]
  Routing routing = Routing::kCorrect;
  bool normalizes =
      true;  // The weights are the softmax of the chosen logits, or else those logits.

  Tensor experts;  // i32 [T, k], contiguous, the best first.
  Tensor weights;  // f32 [T, k], likewise.
};

/// Sorts assignments into groups of one expert, and leaves out those whose expert is not below E.
struct GroupByExpert {
  Tensor experts;  // i32 [T, k], contiguous.
  int count = 0;   // E

  /// Contiguous i32. A row is an expert and then its assignments, with -1 where there is none.
  Tensor groups;
  static Shape groups_shape(int64_t assignments, int count);
};

/// Each assignment's row meets its expert's matrix. `weight` is [E, W, K] and `out` is [T k, N].
/// `a` has a row for each token, or for each assignment. One with no expert is not written.
struct ExpertLinear : Linear {
  Tensor groups;
};

/// out = residual + gate * the sum of each token's terms, times their weights. A term is not read
/// if its weight is 0, or its expert negative. A weight of NaN gives NaN all the same.
struct MixExperts {
  Tensor terms;     // [T k, N]
  Tensor weights;   // f32 [T, k]
  Tensor experts;   // Optional i32 [T, k].
  Tensor gate;      // Optional [G, N].
  Tensor residual;  // Optional [T, N]. It may be `out`.

  Tensor out;  // [T, N]

  std::optional<int> count;  // E. An expert that is not below it gives NaN.
};

/// The last three together. The MLP's weights have a first axis of E. An expert of -1 is left
/// out, and one that is not below E gives NaN.
struct Experts : Mlp {
  Tensor experts;
  Tensor weights;
};

/// The whole layer. The logits are x router^T, in f32.
struct Moe : Mlp {
  Tensor router;  // [E, K], of x's type.
  int top_k = 2;
  Routing routing = Routing::kCorrect;
};

void run(Queue& queue, const Route& op);
void run(Queue& queue, const GroupByExpert& op);
void run(Queue& queue, const ExpertLinear& op);
void run(Queue& queue, const MixExperts& op);
void run(Queue& queue, const Experts& op);
void run(Queue& queue, const Moe& op);

}  // namespace quark::ops
