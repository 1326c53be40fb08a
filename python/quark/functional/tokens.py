"""From tokens to vectors, and the largest of some logits. `argmax` and `sample` go with them."""

from __future__ import annotations

from quark.functional._rows import RowCall
from quark.runtime.tensor import QuarkTensor


def embedding(indices: QuarkTensor, table: QuarkTensor, *, out_dtype: object = None) -> QuarkTensor:
    """table[indices], for i32 indices and a table of [V, N]. One that it lacks gives NaN."""
    call = RowCall("embedding", table=table, indices=indices)
    call.axes("table", table, 2)
    out = call.new((*indices.shape, table.shape[1]), out_dtype or table.dtype)
    call.run(
        "embedding",
        table=call.rows(table),
        indices=indices.reshape(indices.size),
        out=call.rows(out),
    )
    return out


def top_k(x: QuarkTensor, k: int) -> tuple[QuarkTensor, QuarkTensor]:
    """Each row's k largest elements, the largest first, and their i32 indices.

    NaN is the largest of all, and ties go to the lowest index. k is at most 1024.
    """
    call = RowCall("top_k", x=x)
    call.check(0 <= k <= x.shape[-1], f"k must be from 0 to the last extent of {x}, but is {k}")
    values, indices = (call.new((*x.shape[:-1], k), dtype) for dtype in (x.dtype, "i32"))
    call.run("top_k", x=call.rows(x), values=call.rows(values), indices=call.rows(indices))
    return values, indices
