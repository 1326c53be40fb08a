"""Attention over a cache of frames, for W worlds of T tokens.

Keys and values are [pages, Hkv, T, D], where a page is one frame and D is 32, 64 or 128.
"""

from __future__ import annotations

from collections.abc import Sequence

from quark.functional._call import Call, Indices
from quark.runtime.tensor import QuarkTensor

Segments = Sequence[Sequence[int]] | QuarkTensor
"""Each world's pages. As a tensor, they are i32 [W, 1 + most], with a count first."""


def _segments(call: Call, given: Segments, pages: int) -> QuarkTensor:
    if isinstance(given, QuarkTensor):
        return call.input(given)
    call.check(
        len(given) > 0 and all(len(own) > 0 and 0 <= min(own) <= max(own) < pages for own in given),
        f"each world needs one or more pages below {pages}, but got {given}",
    )
    most = max(map(len, given))
    table = [[len(own), *own] + [0] * (most - len(own)) for own in given]
    return QuarkTensor.from_numpy(table, device=call.first.device)


def frame_attention(
    queries: QuarkTensor,
    keys: QuarkTensor,
    values: QuarkTensor,
    pages: Segments,
    *,
    scale: float | None = None,
    bounded: bool = False,
) -> QuarkTensor:
    """softmax(scale q kᵀ) v, where each world's queries, [W T, H D], see all of its pages.

    Query head h uses key head h // (H // Hkv), and `scale` is 1 / sqrt(D) by default. The type is
    bf16, or from sm_89 on e4m3, whose result is bf16.

    `bounded` runs the engine's faster kernels, which keep no running maximum. It promises that the
    pages are in the cache, and that scaled scores lie within ±40, as they do for normalised q and
    k. In e4m3 that is ±9.5, with D = 64 and T a multiple of 16. Without it, e4m3 is first widened.
    """
    call = Call("frame_attention", queries=(queries, 2), keys=(keys, 4), values=(values, 4))
    # The kernels for f16 and i8 make promises of their operands that only a model can keep.
    call.check(
        call.working_type(queries.dtype) in ("f32", "bf16", "e4m3"),
        f"'queries' must be bf16 or e4m3, but is {queries}",
    )
    out = call.result(queries.shape, "bf16" if queries.dtype == "e4m3" else queries.dtype)
    if queries.dtype == "e4m3" and not bounded:
        queries, keys, values = (
            each.astype(call.working_type("bf16")) for each in (queries, keys, values)
        )
    if call.working_type(values.dtype) == "e4m3":
        values = call.input(values.permute(0, 1, 3, 2)).permute(0, 1, 3, 2)
    else:
        values = call.input(values)
    call.run(
        "frame_attention",
        queries=call.input(queries),
        keys=call.input(keys),
        values=values,
        segments=_segments(call, pages, len(keys)),
        scale=scale,
        bounded=bounded,
        out=call.output(out),
    )
    return out


def qkv_projection(
    x: QuarkTensor,
    weight: QuarkTensor,
    token_angles: QuarkTensor,
    world_angles: QuarkTensor,
    keys: QuarkTensor,
    values: QuarkTensor,
    pages: Indices,
    *,
    bias: QuarkTensor | None = None,
    query_scale: float = 1,
    first_values: QuarkTensor | None = None,
    value_mix: float | None = None,
    fast_accum: bool = False,
) -> QuarkTensor:
    """Returns the queries, [W T, H D], and writes keys and values to each world's page.

        q, k, v = x weightᵀ + bias                   H, Hkv and Hkv heads
        q, k    = rope(rms(q)) * query_scale, rope(rms(k))
        v       = v + value_mix * (first_values - v)

    RoPE turns a head's pairs (2j, 2j + 1): the first half by `token_angles`, [T, D / 2], and the
    rest by `world_angles`, [W, D / 2]. Both hold (cos, sin) for each pair. `first_values` is
    [W T, Hkv D]; without a `value_mix`, v is written to it. `fast_accum` is as in `linear`, and
    a page that the cache lacks as in `kv_cache_update`.
    """
    call = Call(
        "qkv_projection",
        x=(x, 2),
        weight=(weight, 2),
        token_angles=(token_angles, 2),
        world_angles=(world_angles, 2),
        keys=(keys, 4),
        values=(values, 4),
        bias=(bias, None),
        first_values=(first_values, 2),
    )
    width = len(weight) - 2 * keys.shape[1] * keys.shape[3]
    call.check(width > 0, f"'weight' needs rows for queries, keys and values, but is {weight}")
    queries = call.result((len(x), width), keys.dtype)
    operands: dict[str, object] = {
        "a": call.input(x),
        "weight": call.input(weight),
        "bias": call.table(bias),
        "token_angles": call.input(token_angles, "f32"),
        "world_angles": call.input(world_angles, "f32"),
        "pages": call.indices("pages", pages, len(keys)),
    }
    if value_mix is not None:
        operands["value_mix"] = QuarkTensor.from_numpy([value_mix], "f32", x.device)
        operands["first_values"] = call.input(first_values)
    elif first_values is not None:
        operands["first_values"] = call.output(first_values)
    call.run(
        "qkv",
        query_scale=query_scale,
        fast_accum=fast_accum,
        queries=call.output(queries),
        keys=call.output(keys, keep=True),
        values=call.output(values, keep=True),
        **operands,
    )
    return queries


def convert_pages(source: QuarkTensor, pages: Segments, out: QuarkTensor) -> QuarkTensor:
    """Copies those pages to the same places in `out`, between bf16 and e4m3."""
    call = Call("convert_pages", source=(source, 4), out=(out, 4))
    call.run(
        "convert_pages",
        from_=call.input(source),
        segments=_segments(call, pages, len(source)),
        to=call.output(out, keep=True),
    )
    return out
