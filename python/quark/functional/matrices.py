from __future__ import annotations

import math

from quark.functional._call import Activation, Call
from quark.functional._rows import as_rows
from quark.runtime.tensor import QuarkTensor


def _padded(matrix: QuarkTensor, rows: int, columns: int) -> QuarkTensor:
    if matrix.shape == (rows, columns):
        return matrix
    padded = QuarkTensor.zeros(rows, columns, dtype=matrix.dtype, device=matrix.device)
    padded[: matrix.shape[0], : matrix.shape[1]] = matrix
    return padded


def _round_up(value: int, multiple: int) -> int:
    return max(1, -(-value // multiple)) * multiple


def gemm(
    a: QuarkTensor,
    b: QuarkTensor,
    out_dtype: object = None,
    activation: Activation = None,
    bias: QuarkTensor | None = None,
    gate: QuarkTensor | None = None,
    residual: QuarkTensor | None = None,
    out: QuarkTensor | None = None,
    *,
    a_scales: QuarkTensor | None = None,
    b_scales: QuarkTensor | None = None,
    half_sums: bool = False,
    fast_accum: bool = False,
) -> QuarkTensor:
    """residual + gate * activation(a bᵀ + bias), for `a` [..., K] and `b` [N, K].

    The two have one type: f16, bf16 or i8, e4m3 from sm_89 on, or also f32 on the CPU. The scales
    multiply their rows. `bias` and `gate` are [N], or [G, N] for G equal groups of rows. The result
    has the type of `a`, or bf16 for the 8-bit types. Unless N and K are multiples of 8, and K of 16
    for those, the operands are padded on each call. `half_sums`, for f16, adds runs of up to 64
    terms in f16, and none may exceed 65504. `fast_accum` is as in `linear`.
    """
    call = Call(
        "gemm",
        a=(a, None),
        b=(b, 2),
        bias=(bias, None),
        gate=(gate, None),
        residual=(residual, None),
        out=(out, None),
        a_scales=(a_scales, None),
        b_scales=(b_scales, 1),
    )
    n, k = b.shape
    call.check(a.shape[-1:] == (k,), f"the last axes must be equal, but got {a} and {b}")
    call.check(a.dtype == b.dtype, f"the types must be equal, but got {a} and {b}")
    shape = (*a.shape[:-1], n)
    is_8_bit = a.dtype in ("e4m3", "i8")
    result = call.result(shape, out_dtype or ("bf16" if is_8_bit else a.dtype), out)
    m = math.prod(shape[:-1])
    wide, deep = _round_up(n, 8), _round_up(k, 16 if is_8_bit else 8)

    def table(key: str, tensor: QuarkTensor | None) -> QuarkTensor | None:
        if tensor is None:
            return None
        call.check(
            tensor.ndim in (1, 2) and tensor.shape[-1] == n,
            f"'{key}' must be [{n}] or [G, {n}], but is {tensor}",
        )
        return call.table(_padded(as_rows(tensor), math.prod(tensor.shape[:-1]), wide))

    operands: dict[str, object] = {
        "a": call.input(_padded(as_rows(a), m, deep)),
        "weight": call.input(_padded(b, wide, deep)),
        "a_scale": None if a_scales is None else call.input(a_scales.reshape(-1), "f32"),
        "weight_scale": table("b_scales", b_scales),
        "bias": table("bias", bias),
        "gate": table("gate", gate),
        "f16_accum": half_sums,
        "fast_accum": fast_accum,
    }
    if residual is not None:
        call.check(residual.shape == shape, f"'residual' must be {list(shape)}, but is {residual}")
        operands["residual"] = call.input(_padded(as_rows(residual), m, wide))
    whole = result if wide == n else result._like(result.dtype, (*shape[:-1], wide))
    if result.size:
        call.run(
            "gemm",
            activation=call.activation(activation),
            out=as_rows(call.output(whole)),
            **operands,
        )
    return result if whole is result else result.copy_(whole[..., :n])
