from __future__ import annotations

from collections.abc import Sequence

from quark.functional._call import Activation, Call, Indices
from quark.runtime.tensor import QuarkTensor, combine

Operand = QuarkTensor | float

randn = QuarkTensor.randn


def add(a: Operand, b: Operand, *, out: QuarkTensor | None = None) -> QuarkTensor:
    return combine("add", a, b, out)


def subtract(a: Operand, b: Operand, *, out: QuarkTensor | None = None) -> QuarkTensor:
    return combine("subtract", a, b, out)


def multiply(a: Operand, b: Operand, *, out: QuarkTensor | None = None) -> QuarkTensor:
    return combine("multiply", a, b, out)


def divide(a: Operand, b: Operand, *, out: QuarkTensor | None = None) -> QuarkTensor:
    return combine("divide", a, b, out)


def copy(
    x: QuarkTensor, *, activation: Activation = None, out: QuarkTensor | None = None
) -> QuarkTensor:
    """activation(x), in the type and layout of `out` if that is given."""
    call = Call("copy", x=(x, None), out=(out, None))
    out = call.result(x.shape, x.dtype, out)
    x._run("copy", [out], from_=out._apart(x), activation=call.activation(activation), to=out)
    return out


def relu(x: QuarkTensor, *, out: QuarkTensor | None = None) -> QuarkTensor:
    return copy(x, activation="relu", out=out)


def silu(x: QuarkTensor, *, out: QuarkTensor | None = None) -> QuarkTensor:
    return copy(x, activation="silu", out=out)


def copy_rows(
    source: QuarkTensor,
    out: QuarkTensor,
    *,
    source_rows: Indices | None = None,
    out_rows: Indices | None = None,
) -> QuarkTensor:
    """out[out_rows] = source[source_rows], by default all rows. Rows are multiples of 16 bytes."""
    call = Call("copy_rows", source=(source, None), out=(out, None))
    call.check(source.dtype == out.dtype, f"the types must be equal, but got {source} and {out}")
    call.check(
        source.shape[1:] == out.shape[1:], f"the rows must be alike, but got {source} and {out}"
    )
    if source_rows is not None:
        source_rows = call.indices("source_rows", source_rows, len(source))
    if out_rows is not None:
        out_rows = call.indices("out_rows", out_rows, len(out))
    if len(source if source_rows is None else source_rows) or len(
        out if out_rows is None else out_rows
    ):
        call.run(
            "copy_rows",
            from_=call.input(source),
            from_rows=source_rows,
            to=call.output(out, keep=True),
            to_rows=out_rows,
        )
    return out


def noise(
    seeds: Sequence[int], frames: Sequence[int], size: int, *, device: object = None
) -> QuarkTensor:
    """f32 [W, size]: what W worlds with those seeds would begin those frames from."""
    return QuarkTensor.empty(len(seeds), size, device=device).fill_noise_(seeds, frames)
