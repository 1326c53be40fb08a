"""A language model's attention.

On a GPU the type is f16 or bf16, and the head size D a power of two from 32 to 512. Query head h
uses key head h // (H // Hkv). `scale` is 1 / sqrt(D) by default.
"""

from __future__ import annotations

from quark.functional._rows import RowCall
from quark.runtime.tensor import QuarkTensor


def attention(
    queries: QuarkTensor,
    keys: QuarkTensor,
    values: QuarkTensor,
    *,
    causal: bool = False,
    window: int = 0,
    scale: float | None = None,
    lengths: QuarkTensor | None = None,
    block_table: QuarkTensor | None = None,
) -> QuarkTensor:
    """softmax(scale q kᵀ) v, for queries of [B, S, H, D] and keys and values of [B, T, Hkv, D].

    The queries are the last S tokens, so with `causal` the last sees every key, or the last
    `window`. One that sees none gets zeros. `lengths`, i32 [B], says how many keys there are. With
    `block_table`, i32 [B, most], keys and values are pools: [blocks, page, Hkv, D]. A block that
    the pool lacks gives NaN, or on the CPU an error.
    """
    operands = {"queries": queries, "keys": keys, "values": values}
    call = RowCall("attention", True, **operands, lengths=lengths, block_table=block_table)
    for key, tensor in operands.items():
        call.axes(key, tensor, 4)
    out = call.new(queries.shape, queries.dtype)
    call.run(
        "attention",
        **{key: call.dense(tensor) for key, tensor in operands.items()},
        block_table=None if block_table is None else block_table.contiguous(),
        lengths=lengths,
        causal=causal,
        window=window,
        scale=scale,
        out=out,
    )
    return out


def decode_attention(
    queries: QuarkTensor,
    key_pool: QuarkTensor,
    value_pool: QuarkTensor,
    block_table: QuarkTensor,
    lengths: QuarkTensor,
    *,
    window: int = 0,
    scale: float | None = None,
) -> QuarkTensor:
    """`attention` of one new token in each sequence, [B, H, D], whose own key is in the pool."""
    RowCall("decode_attention", queries=queries).axes("queries", queries, 3)
    out = attention(
        queries[:, None],
        key_pool,
        value_pool,
        causal=True,
        window=window,
        scale=scale,
        lengths=lengths,
        block_table=block_table,
    )
    return out[:, 0]
