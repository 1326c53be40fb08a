"""The small steps of a video model. A video is [B, C, T, H, W]."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from quark.control import CtrlInput
from quark.functional._call import Call, Indices
from quark.functional._rows import RowCall, Scale
from quark.functional.matrices import gemm
from quark.runtime.tensor import QuarkTensor


def _into(call: Call, shape: Sequence[int], **operands: object) -> QuarkTensor:
    out = call.result(shape, call.first.dtype)
    call.first._run(call.name, [out], x=call.first, out=out, **operands)
    return out


def video_to_tokens(x: QuarkTensor) -> QuarkTensor:
    """[B, T H W, C]"""
    call = Call("video_to_tokens", x=(x, 5))
    b, c, t, h, w = x.shape
    return _into(call, (b, t * h * w, c))


def add_channel_bias(x: QuarkTensor, bias: QuarkTensor) -> QuarkTensor:
    return _into(Call("add_channel_bias", x=(x, 5), bias=(bias, 1)), x.shape, bias=bias)


def temporal_unshuffle(x: QuarkTensor) -> QuarkTensor:
    """out[:, c, 2 t + j] = x[:, j C + c, t], where `out` has C channels."""
    call = Call("temporal_unshuffle", x=(x, 5))
    b, c, t, h, w = x.shape
    call.check(c % 2 == 0, f"'x' must have an even number of channels, but is {x}")
    return _into(call, (b, c // 2, 2 * t, h, w))


def keep_last_frames(x: QuarkTensor, earlier: QuarkTensor | None = None) -> QuarkTensor:
    """The last two frames of `earlier`, which has two, followed by `x`."""
    call = Call("keep_last_frames", x=(x, 5), earlier=(earlier, 5))
    return _into(call, (*x.shape[:2], 2, *x.shape[3:]), earlier=earlier)


def patchify(x: QuarkTensor, weight: QuarkTensor) -> QuarkTensor:
    """[B, H W, D], for x of [B, C, H P, W Q] and a convolution's weight of [D, C, P, Q]."""
    call = Call("patchify", x=(x, 4), weight=(weight, 4))
    width, _, p, q = weight.shape
    call.check(p * q > 0, f"a patch must have elements, but got {weight}")
    tokens = x.shape[2] // p * (x.shape[3] // q)
    out = call.result((len(x), tokens, width), weight.dtype)
    x._run(
        "patchify", [out], x=x, weight=weight.contiguous(), out=out.reshape(len(x) * tokens, width)
    )
    return out


def unpatchify(
    x: QuarkTensor, weight: QuarkTensor, bias: QuarkTensor | None, height: int, width: int
) -> QuarkTensor:
    """[B, C, height P, width Q], for x of [B, height width, D] and a weight of [D, C, P, Q].

    The weight is copied on each call, unless it is a view of one whose first axis runs fastest.
    """
    call = RowCall("unpatchify", True, x=x, weight=weight, bias=bias)
    call.axes("x", x, 3)
    call.axes("weight", weight, 4)
    _, channels, p, q = weight.shape
    out = call.new((len(x), channels, height * p, width * q), x.dtype)
    call.run(
        "unpatchify",
        x=call.rows(x),
        weight=weight.permute(1, 2, 3, 0).contiguous(),
        bias=bias,
        out=out,
    )
    return out


def kv_cache_update(
    keys: QuarkTensor,
    values: QuarkTensor,
    key_cache: QuarkTensor,
    value_cache: QuarkTensor,
    pages: Indices,
) -> None:
    """Writes W worlds' frames, [W T, Hkv D], to those pages of caches of [pages, Hkv, T, D].

    A page that the cache lacks is an error. In a tensor on a GPU, it is not written.
    """
    call = Call(
        "kv_cache_update",
        keys=(keys, 2),
        values=(values, 2),
        key_cache=(key_cache, 4),
        value_cache=(value_cache, 4),
    )
    caches = {"key_cache": key_cache, "value_cache": value_cache}
    table = call.indices("pages", pages, len(key_cache))
    keys._run(call.name, list(caches.values()), keys=keys, values=values, pages=table, **caches)


def value_residual(values: QuarkTensor, first_values: QuarkTensor, mix: Scale) -> QuarkTensor:
    """values + mix * (first_values - values)"""
    call = RowCall("value_residual", values=values, first_values=first_values)
    out = call.new(values.shape, values.dtype)
    call.run(
        "value_residual",
        values=call.rows(values),
        first_values=call.matching("first_values", first_values),
        mix=call.scales("mix", mix),
        out=call.rows(out),
    )
    return out


def euler_step(
    x: QuarkTensor, velocity: QuarkTensor, step: Scale, *, out: QuarkTensor | None = None
) -> QuarkTensor:
    """x + step * velocity. `step` may have a number for each index of the first axis."""
    call = RowCall("euler_step", x=x, velocity=velocity, out=out)
    result = call.result(x.shape, x.dtype, out)
    rows = {"x": call.rows(x), "velocity": call.matching("velocity", velocity)}
    call.run(
        "euler_step",
        **rows,
        step=call.scales("step", step, x.shape[:1], (len(x), *[1] * (x.ndim - 1))),
        out=call.written(result, list(rows.values())),
    )
    return result


def control_embedding(
    controls: Sequence[CtrlInput], fc1: QuarkTensor, fc2: QuarkTensor
) -> QuarkTensor:
    """[len(controls), D]: the MLP of each one's mouse motion, buttons and the sign of its wheel."""
    call = Call("control_embedding", fc1=(fc1, 2), fc2=(fc2, 2))
    buttons = fc1.shape[1] - 3
    inputs = np.zeros((len(controls), fc1.shape[1]), np.float32)
    for row, control in zip(inputs, controls):
        call.check(
            all(0 <= button < buttons for button in control.button),
            f"a button must be below {buttons}, but got {control.button}",
        )
        row[:2], row[-1] = control.mouse, np.sign(control.scroll_wheel)
        row[[2 + button for button in control.button]] = 1
    return gemm(
        gemm(QuarkTensor.from_numpy(inputs, fc1.dtype, fc1.device), fc1, activation="silu"), fc2
    )
