"""int8, int4 and NVFP4. Of two nibbles, the low one comes first.

No code means NaN, so a scale that covers anything not finite is NaN. NVFP4's global scale is the
exception: it comes from the finite elements.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from quark import _native
from quark.functional._call import Activation
from quark.functional._rows import RowCall, Scale, as_rows
from quark.runtime.tensor import QuarkTensor

NVFP4_BLOCK = 16


def quantize_int8(x: QuarkTensor, *, each_row: bool = False) -> tuple[QuarkTensor, QuarkTensor]:
    """The codes, and the f32 scale amax / 127: [1], or with `each_row` one for each."""
    call = RowCall("quantize_int8", x=x)
    codes, scales = call.new(x.shape, "i8"), call.new(x.shape[:-1] if each_row else (1,), "f32")
    call.run(
        "quantize_int8", x=call.rows(x), codes=call.rows(codes), scales=scales.reshape(scales.size)
    )
    return codes, scales


def dequantize_int8(codes: QuarkTensor, scales: Scale, out_dtype: object = "bf16") -> QuarkTensor:
    call = RowCall("dequantize_int8", codes=codes)
    out = call.new(codes.shape, out_dtype)
    call.run(
        "dequantize_int8",
        codes=call.rows(codes),
        scales=call.row_scales("scales", scales),
        out=as_rows(out),
    )
    return out


def dequantize_int4(
    codes: QuarkTensor, scales: QuarkTensor, out_dtype: object = "bf16"
) -> QuarkTensor:
    """(nibble - 8) * scale, for u8 [..., N / 2] and [..., blocks]. A block is a multiple of 8."""
    call = RowCall("dequantize_int4", codes=codes, scales=scales)
    out = call.new((*codes.shape[:-1], 2 * codes.shape[-1]), out_dtype)
    call.run(
        "dequantize_int4",
        codes=call.input(call.rows(codes)),
        scales=call.rows(scales),
        out=as_rows(out),
    )
    return out


class Nvfp4(NamedTuple):
    """A tensor [..., K] whose elements are code * block scale * global scale."""

    codes: QuarkTensor
    """u8 [..., K / 2]"""
    scales: QuarkTensor
    """e4m3, or its bits as u8: [M, K / 16] for all M rows, or swizzled, with one axis."""
    global_scale: QuarkTensor
    """f32 [1]"""


def _operands(call: RowCall, name: str, packed: Nvfp4) -> dict[str, object]:
    codes, scales, global_scale = packed
    RowCall(call.name, codes=codes, scales=scales)
    return {
        f"{name}.codes": call.input(call.rows(codes)),
        f"{name}.scales": scales.contiguous(),
        f"{name}.global_scale": call.scales("global_scale", global_scale),
    }


def quantize_nvfp4(
    x: QuarkTensor,
    up: QuarkTensor | None = None,
    *,
    global_scale: Scale | None = None,
    swizzled: bool = False,
) -> Nvfp4:
    """Of x, or of silu(x) * up. The global scale is amax / 2688; giving one saves a pass."""
    call = RowCall("quantize_nvfp4", True, x=x, up=up)
    rows, columns = math.prod(x.shape[:-1]), x.shape[-1]
    call.check(columns % NVFP4_BLOCK == 0, f"the last axis must be a multiple of 16, but got {x}")
    shape = (_native.swizzled_size(rows, columns),) if swizzled else (rows, columns // NVFP4_BLOCK)
    given = call.scales("global_scale", global_scale)
    out = Nvfp4(
        call.new((*x.shape[:-1], columns // 2), "u8"),
        call.new(shape, "e4m3"),
        call.new((1,), "f32") if given is None else given,
    )
    call.run(
        "quantize_nvfp4",
        x=call.rows(x),
        up=call.matching("up", up),
        keeps_global_scale=given is not None,
        **{
            f"out.{key}": part
            for key, part in zip(out._fields, (out.codes.reshape(rows, columns // 2), *out[1:]))
        },
    )
    return out


def dequantize_nvfp4(x: Nvfp4, out_dtype: object = "bf16") -> QuarkTensor:
    call = RowCall("dequantize_nvfp4", codes=x[0])
    out = call.new((*x[0].shape[:-1], 2 * x[0].shape[-1]), out_dtype)
    call.run("dequantize_nvfp4", **_operands(call, "x", x), out=as_rows(out))
    return out


def swizzle_nvfp4_scales(scales: QuarkTensor) -> QuarkTensor:
    """From [M, K / 16] to the tiles of 128 rows and 4 blocks that NVIDIA's libraries take."""
    call = RowCall("swizzle_nvfp4_scales", scales=scales)
    call.axes("scales", scales, 2)
    out = call.new(
        (_native.swizzled_size(len(scales), scales.shape[1] * NVFP4_BLOCK),), scales.dtype
    )
    call.run("swizzle_nvfp4_scales", scales=scales.contiguous(), out=out)
    return out


def nvfp4_linear(
    x: QuarkTensor | Nvfp4,
    weight: Nvfp4,
    bias: QuarkTensor | None = None,
    activation: Activation = None,
    *,
    out_dtype: object = None,
) -> QuarkTensor:
    """activation(x weightᵀ + bias), made for few rows. K is a multiple of 64, and N of 8."""
    first = x[0] if isinstance(x, tuple) else x
    call = RowCall("nvfp4_linear", True, x=first, weight=weight[0], bias=bias)
    call.axes("weight", weight[0], 2)
    own_type = "bf16" if isinstance(x, tuple) else x.dtype
    out = call.new((*first.shape[:-1], len(weight[0])), out_dtype or own_type)
    call.run(
        "nvfp4_linear",
        **(_operands(call, "quantized_a", x) if isinstance(x, tuple) else {"a": call.rows(x)}),
        **_operands(call, "weight", weight),
        bias=call.rows(bias),
        activation=call.activation(activation),
        out=as_rows(out),
    )
    return out
