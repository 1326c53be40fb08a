// The two ends of a language model: from tokens to vectors, and from logits to tokens.
#pragma once

#include "quark/ops/op.h"

namespace quark::ops {

/// out[i] = table[indices[i]]. An index that the table lacks gives NaN.
struct Embedding {
  Tensor table;    // [V, N]
  Tensor indices;  // i32 [M]

  Tensor out;  // [M, N]
};

/// Each row's K largest elements, the largest first. NaN is larger than any number, and ties go to
/// the lowest index. N is at most 2^24. K is at most 1024, since each takes a pass over the row.
struct TopK {
  Tensor x;  // [M, N]

  Tensor values;   // Optional [M, K].
  Tensor indices;  // i32 [M, K]
};

/// `TopK`'s first index.
struct Argmax {
  Tensor x;  // [M, N]

  Tensor out;  // i32 [M]
};

/// Draws a column of each row, with the chances softmax(logits / temperature).
///
/// `top_k` first keeps only that many of the largest logits. `top_p` then keeps the fewest of those
/// that have that share of their chances. Both also keep whatever ties with the last. A row that
/// has no softmax, since it holds NaN or +inf or only -inf, gives -1. N is at most 2^24.
struct Sample {
  Tensor logits;  // [M, N]
  /// i32 [M], both. They alone give a row its random numbers, so change either for each draw.
  Tensor seeds;
  Tensor positions;
  float temperature = 1;  // With 0, it takes the first of the largest.
  int top_k = 0;          // With 0, it keeps all.
  float top_p = 1;

  Tensor out;  // i32 [M]
};

void run(Queue& queue, const Embedding& op);
void run(Queue& queue, const TopK& op);
void run(Queue& queue, const Argmax& op);
void run(Queue& queue, const Sample& op);

}  // namespace quark::ops
