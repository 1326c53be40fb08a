"""A mixture of experts, whole and in steps. Nothing waits for the device.

T tokens each get k of at most 512 experts. Assignment t k + r is token t's r-th.
"""

from __future__ import annotations

import math
from typing import Literal

from typing_extensions import Unpack

from quark import _native
from quark.functional._call import Activation
from quark.functional._rows import RowCall, Scale, as_rows
from quark.functional.layers import MlpOptions, run_mlp, weight_operand, weight_scales
from quark.runtime.tensor import QuarkTensor

Routing = Literal["correct", "balanced", "shared_experts"]


def _routing(call: RowCall, name: Routing, top_k: int) -> _native.Routing:
    known = _native.Routing.__members__
    call.check(name in known, f"'routing' must be one of {', '.join(known)}, but is {name!r}")
    call.check(top_k > 0, f"'top_k' must be positive, but is {top_k}")
    return known[name]


def _table(call: RowCall, tensor: QuarkTensor) -> QuarkTensor:
    return call.rows(tensor).contiguous()


def moe_router(
    logits: QuarkTensor, top_k: int, routing: Routing = "correct", *, normalize: bool = True
) -> tuple[QuarkTensor, QuarkTensor]:
    """The i32 experts and f32 weights, [..., k], best first. Ties go to the lowest index.

    The weights are the softmax of the chosen logits, or without `normalize` those logits.
    "balanced" lets an expert take T k / E tokens, rounded up to 32, and a token that finds too few
    with room gets -1 and a weight of 0. "shared_experts" gives all tokens the same k. A token whose
    logits have no softmax gets weights of NaN, and has no part in the others' routing.
    """
    call = RowCall("moe_router", logits=logits)
    mode = _routing(call, routing, top_k)
    experts, weights = (call.new((*logits.shape[:-1], top_k), dtype) for dtype in ("i32", "f32"))
    call.run(
        "moe_router",
        logits=call.rows(logits),
        routing=mode,
        normalizes=normalize,
        experts=call.rows(experts),
        weights=call.rows(weights),
    )
    return experts, weights


def moe_groups(experts: QuarkTensor, count: int) -> QuarkTensor:
    """The assignments in groups of one expert, for `moe_inproj` and `moe_outproj`."""
    call = RowCall("moe_groups", experts=experts)
    call.check(count > 0, f"'count' must be positive, but is {count}")
    groups = call.new(_native.groups_shape(experts.size, count), "i32")
    call.run("moe_groups", experts=_table(call, experts), count=count, groups=groups)
    return groups


def moe_inproj(
    x: QuarkTensor,
    weight: QuarkTensor,
    groups: QuarkTensor,
    top_k: int,
    activation: Activation = "silu",
    *,
    glu: bool = False,
    bias: QuarkTensor | None = None,
    x_scale: Scale | None = None,
    weight_scale: Scale | None = None,
    out_scale: Scale | None = None,
    fast_accum: bool = False,
) -> QuarkTensor:
    """[T k, N]: `linear` of each assignment's token with its expert's matrix of [E, N, K]."""
    call = RowCall("expert_linear", True, x=x, weight=weight, groups=groups, bias=bias)
    call.check(top_k > 0, f"'top_k' must be positive, but is {top_k}")
    rows, matrices = call.rows(x), weight_operand(call, "weight", weight)
    shape = (len(rows) * top_k, weight.shape[-2] // (2 if glu else 1))
    out = call.new(shape, call.out_type(None, out_scale))
    # For the assignments that are in no group.
    out.copy_(QuarkTensor(out._device, out._device.number(math.nan)))
    call.run(
        "expert_linear",
        a=rows,
        weight=matrices,
        a_scale=call.row_scales("x_scale", x_scale),
        weight_scale=weight_scales(call, "weight_scale", weight, weight_scale),
        bias=call.rows(bias),
        activation=call.activation(activation),
        glu=glu,
        out_scale=call.scales("out_scale", out_scale),
        fast_accum=fast_accum,
        groups=groups,
        out=out,
    )
    return out


def moe_outproj(
    hidden: QuarkTensor,
    weight: QuarkTensor,
    groups: QuarkTensor,
    *,
    bias: QuarkTensor | None = None,
    hidden_scale: Scale | None = None,
    weight_scale: Scale | None = None,
    fast_accum: bool = False,
) -> QuarkTensor:
    """Likewise, for an input with a row for each assignment."""
    return moe_inproj(
        hidden,
        weight,
        groups,
        1,
        None,
        bias=bias,
        x_scale=hidden_scale,
        weight_scale=weight_scale,
        fast_accum=fast_accum,
    )


def moe_reduce(
    terms: QuarkTensor,
    weights: QuarkTensor,
    gate: QuarkTensor | None = None,
    residual: QuarkTensor | None = None,
) -> QuarkTensor:
    """residual + gate * the weighted sum of each token's terms. Those of weight 0 are not read."""
    call = RowCall("moe_reduce", weights=weights, terms=terms, gate=gate, residual=residual)
    rows = call.rows(terms)
    out = call.new((*weights.shape[:-1], rows.shape[1]), terms.dtype)
    call.run(
        "moe_reduce",
        terms=rows,
        weights=call.rows(weights.astype("f32")),
        gate=call.groups(gate),
        residual=call.matching("residual", residual, out.shape),
        out=as_rows(out),
    )
    return out


def experts(
    x: QuarkTensor,
    chosen: QuarkTensor,
    weights: QuarkTensor,
    up: QuarkTensor,
    down: QuarkTensor,
    activation: Activation = "silu",
    **options: Unpack[MlpOptions],
) -> QuarkTensor:
    """The weighted sum of each token's `mlp` in its chosen experts. An expert of -1 is left out.

    `up` is [E, hidden, K], and `down` [E, N, hidden]. With `glu`, `up` has twice the rows: SwiGLU.
    """
    call = RowCall("experts", True, x=x, chosen=chosen, weights=weights, up=up, down=down)
    call.check(
        chosen.shape == weights.shape and chosen.ndim > 0 and chosen.shape[:-1] == x.shape[:-1],
        f"each token needs its experts and their weights, but got {x}, {chosen} and {weights}",
    )
    tables = {"experts": _table(call, chosen), "weights": _table(call, weights.astype("f32"))}
    return run_mlp(call, up, down, activation, options, **tables)


def moe(
    x: QuarkTensor,
    router: QuarkTensor,
    up: QuarkTensor,
    down: QuarkTensor,
    top_k: int,
    routing: Routing = "correct",
    activation: Activation = "silu",
    **options: Unpack[MlpOptions],
) -> QuarkTensor:
    """The whole layer: `experts`, as `moe_router` chooses them from x routerᵀ."""
    call = RowCall("moe", True, x=x, router=router, up=up, down=down)
    mode = _routing(call, routing, top_k)
    return run_mlp(
        call, up, down, activation, options, router=call.rows(router), top_k=top_k, routing=mode
    )
