"""The autoencoder's ops. Images have their channels last."""

from __future__ import annotations

from quark.functional._call import Activation, Call
from quark.runtime.tensor import QuarkTensor

CELL_CHANNELS = 16


def conv2d(
    x: QuarkTensor,
    weight: QuarkTensor,
    bias: QuarkTensor | None = None,
    *,
    stride: int = 1,
    residual: QuarkTensor | None = None,
    activation: Activation = None,
) -> QuarkTensor:
    """activation(convolution + bias + residual), padded with size // 2 zeros on each side.

    `x` is [N, H, W, C] and `weight` [O, size, size, C], of f16 or bf16. C and O are multiples of 8.
    """
    call = Call("conv2d", x=(x, 4), weight=(weight, 4), bias=(bias, 1), residual=(residual, 4))
    call.check(stride >= 1, f"'stride' must be positive, but is {stride}")
    channels, size = weight.shape[:2]
    sides = [(side + size // 2 * 2 - size) // stride + 1 for side in x.shape[1:3]]
    out = call.result((x.shape[0], *sides, channels), x.dtype)
    call.run(
        "conv",
        input=call.input(x)[None],
        weight=call.input(weight),
        bias=call.input(bias, "f32"),
        residual=None if residual is None else call.input(residual, x.dtype)[None],
        stride=stride,
        activation=call.activation(activation),
        out=call.output(out)[None],
    )
    return out


def pixels_to_cells(
    pixels: QuarkTensor, rows: int, columns: int, *, dtype: object = "f16"
) -> QuarkTensor:
    """From u8 [N, H, W, 3] to [N, rows, columns, 16], resizing bilinearly.

    A cell holds 2 x 2 pixels in 0..1, with colour c of pixel (y, x) in channel 4c + 2y + x.
    """
    call = Call("pixels_to_cells", pixels=(pixels, 4))
    cells = call.result((len(pixels), rows, columns, CELL_CHANNELS), dtype)
    call.run("pixels_to_cells", pixels=call.input(pixels), cells=call.output(cells))
    return cells


def cells_to_pixels(cells: QuarkTensor, height: int, width: int) -> QuarkTensor:
    """The reverse of `pixels_to_cells`. It clamps to 0..1, and then resizes."""
    call = Call("cells_to_pixels", cells=(cells, 4))
    pixels = call.result((len(cells), height, width, 3), "u8")
    call.run("cells_to_pixels", cells=call.input(cells), pixels=call.output(pixels))
    return pixels
