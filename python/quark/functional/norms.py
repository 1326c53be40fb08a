"""Norms over the last axis.

`weight`, `bias`, `gate`, `scale` and `shift` broadcast against x. If x is a matrix, they may also
be [G, N], for G equal groups of its rows. With `out_scale`, the result is divided by it, and is
e4m3 by default.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from quark.functional._call import Activation
from quark.functional._rows import RowCall, Scale
from quark.runtime.tensor import QuarkTensor

EPSILON = 1e-6


def _norm(
    name: str,
    x: QuarkTensor,
    tables: dict[str, QuarkTensor | None],
    *,
    eps: float,
    centered: bool = False,
    activation: Activation = None,
    residual: QuarkTensor | None = None,
    total: QuarkTensor | None = None,
    statistics: Sequence[QuarkTensor] = (),
    out_scale: Scale | None = None,
    out_dtype: object = None,
    out: QuarkTensor | None = None,
) -> QuarkTensor:
    call = RowCall(name, False, x=x, residual=residual, out=out, **tables)
    result = call.result(x.shape, call.out_type(out_dtype, out_scale), out)
    rows, addend = call.rows(x), call.matching("residual", residual)
    call.run(
        "norm",
        x=rows,
        residual=addend,
        **{key: call.groups(table) for key, table in tables.items()},
        centered=centered,
        epsilon=eps,
        activation=call.activation(activation),
        out_scale=call.scales("out_scale", out_scale),
        sum=None if total is None else call.written(total, [rows, addend]),
        out=call.written(result, [rows]),
        **{
            key: call.written(each.reshape(each.size, 1))[:, 0]
            for key, each in zip(("means", "inverse_deviations"), statistics)
        },
    )
    return result


def rmsnorm(
    x: QuarkTensor,
    weight: QuarkTensor | None = None,
    bias: QuarkTensor | None = None,
    *,
    eps: float = EPSILON,
    activation: Activation = None,
    out_scale: Scale | None = None,
    out_dtype: object = None,
    out: QuarkTensor | None = None,
) -> QuarkTensor:
    """activation(x / sqrt(mean(x²) + eps) * weight + bias)"""
    tables = {"weight": weight, "bias": bias}
    return _norm(
        "rmsnorm",
        x,
        tables,
        eps=eps,
        activation=activation,
        out_scale=out_scale,
        out_dtype=out_dtype,
        out=out,
    )


def layernorm(
    x: QuarkTensor,
    weight: QuarkTensor | None = None,
    bias: QuarkTensor | None = None,
    *,
    eps: float = EPSILON,
    out_scale: Scale | None = None,
    out_dtype: object = None,
    out: QuarkTensor | None = None,
) -> QuarkTensor:
    """`rmsnorm` of x - mean(x)."""
    tables = {"weight": weight, "bias": bias}
    return _norm(
        "layernorm",
        x,
        tables,
        eps=eps,
        centered=True,
        out_scale=out_scale,
        out_dtype=out_dtype,
        out=out,
    )


def norm_with_statistics(
    x: QuarkTensor,
    weight: QuarkTensor | None = None,
    bias: QuarkTensor | None = None,
    *,
    centered: bool = False,
    eps: float = EPSILON,
) -> tuple[QuarkTensor, QuarkTensor, QuarkTensor]:
    """`rmsnorm`, or if `centered` `layernorm`, with two f32 numbers for each row.

    The first is the mean that was subtracted, or 0. The second is 1 / sqrt(variance + eps).
    """
    call = RowCall("norm_with_statistics", x=x)
    means, factors = (call.result(x.shape[:-1], "f32") for _ in range(2))
    tables = {"weight": weight, "bias": bias}
    out = _norm(call.name, x, tables, eps=eps, centered=centered, statistics=(means, factors))
    return out, means, factors


def ada_rmsnorm(
    x: QuarkTensor,
    scale: QuarkTensor,
    shift: QuarkTensor,
    weight: QuarkTensor | None = None,
    *,
    eps: float = EPSILON,
    activation: Activation = None,
    out_scale: Scale | None = None,
    out_dtype: object = None,
    out: QuarkTensor | None = None,
) -> QuarkTensor:
    """activation(rmsnorm(x, weight) * (1 + scale) + shift)"""
    tables = {"scale": scale, "shift": shift, "weight": weight}
    return _norm(
        "ada_rmsnorm",
        x,
        tables,
        eps=eps,
        activation=activation,
        out_scale=out_scale,
        out_dtype=out_dtype,
        out=out,
    )


def head_rmsnorm(
    x: QuarkTensor, head_size: int, weight: QuarkTensor | None = None, *, eps: float = EPSILON
) -> QuarkTensor:
    """`rmsnorm` of each run of `head_size` elements. The weight may have a row for each."""
    call = RowCall("head_rmsnorm", x=x, weight=weight)
    call.check(
        head_size > 0 and x.shape[-1] % head_size == 0,
        f"heads of {head_size} must divide the last axis of {x}",
    )
    out = call.result(x.shape, x.dtype)
    heads = (math.prod(x.shape[:-1]), x.shape[-1] // head_size, head_size)
    _norm("head_rmsnorm", x.reshape(heads), {"weight": weight}, eps=eps, out=out.reshape(heads))
    return out


def residual_norm(
    x: QuarkTensor,
    residual: QuarkTensor,
    weight: QuarkTensor | None = None,
    bias: QuarkTensor | None = None,
    *,
    gate: QuarkTensor | None = None,
    scale: QuarkTensor | None = None,
    shift: QuarkTensor | None = None,
    centered: bool = False,
    eps: float = EPSILON,
    out_scale: Scale | None = None,
    out_dtype: object = None,
    in_place: bool = False,
) -> tuple[QuarkTensor, QuarkTensor]:
    """Returns (norm(h) * weight + bias) * (1 + scale) + shift, and h = residual + x * gate.

    `centered` makes it a LayerNorm. With `in_place`, h is written to `residual`.
    """
    call = RowCall("residual_norm", residual=residual)
    total = residual if in_place else call.result(residual.shape, residual.dtype)
    tables = {"gate": gate, "weight": weight, "bias": bias, "scale": scale, "shift": shift}
    out = _norm(
        "residual_norm",
        x,
        tables,
        eps=eps,
        centered=centered,
        residual=residual,
        total=total,
        out_scale=out_scale,
        out_dtype=out_dtype,
    )
    return out, total


def _sum_over_uses(terms: QuarkTensor, table: QuarkTensor) -> QuarkTensor:
    """For each element of a table that broadcasts against `terms`, the sum of those that it met."""
    own = (1,) * (terms.ndim - table.ndim) + table.shape
    if terms.ndim <= 2:
        count, width = math.prod(table.shape[:-1]), terms.shape[-1]
        own, terms = (
            (count, 1, width),
            terms.reshape(count, math.prod(terms.shape[:-1]) // max(count, 1), width),
        )
    summed = [axis for axis in range(terms.ndim) if own[axis] != terms.shape[axis]]
    kept = [axis for axis in range(terms.ndim) if axis not in summed]
    uses = math.prod(terms.shape[axis] for axis in summed)
    call = RowCall("norm_backward", terms=terms)
    totals = call.new(table.shape, table.dtype)
    call.run(
        "column_totals",
        x=call.rows(terms.permute(*summed, *kept).reshape(uses, table.size)),
        out=totals.reshape(1, table.size),
    )
    return totals


def norm_backward(
    out_gradient: QuarkTensor,
    x: QuarkTensor,
    weight: QuarkTensor | None = None,
    bias: QuarkTensor | None = None,
    *,
    centered: bool = False,
    eps: float = EPSILON,
) -> tuple[QuarkTensor, QuarkTensor | None, QuarkTensor | None]:
    """The gradients of `x`, `weight` and `bias` in `rmsnorm`, or if `centered` in `layernorm`.

    Each has its operand's shape, and is None if that is.
    """
    call = RowCall("norm_backward", x=x, out_gradient=out_gradient, weight=weight, bias=bias)
    for_x = call.new(x.shape, x.dtype)
    # The kernel adds up the gradient of a table with one row. Others take passes of their own.
    for_weight, for_bias = (
        None if each is None or each.size != x.shape[-1] else call.new(each.shape, each.dtype)
        for each in (weight, bias)
    )
    if bias is not None:
        rows, groups = math.prod(x.shape[:-1]), call.groups(bias).shape
        call.check(
            groups[1] == x.shape[-1] and (rows % groups[0] if groups[0] else rows) == 0,
            f"cannot broadcast {bias} to {x}",
        )
    call.run(
        "norm_gradient",
        x=call.rows(x),
        weight=call.groups(weight),
        out_gradient=call.matching("out_gradient", out_gradient),
        centered=centered,
        epsilon=eps,
        x_gradient=call.rows(for_x),
        weight_gradient=call.rows(for_weight),
        bias_gradient=call.rows(for_bias),
    )
    if weight is not None and for_weight is None:
        terms = _norm(
            call.name, x, {"weight": out_gradient}, eps=eps, centered=centered, out_dtype="f32"
        )
        for_weight = _sum_over_uses(terms, weight)
    if bias is not None and for_bias is None:
        for_bias = _sum_over_uses(out_gradient, bias)
    return for_x, for_weight, for_bias
