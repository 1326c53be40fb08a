"""quark's ops. Each runs on its tensors' device, after the ops before it, and sums in f32.

Tensors may have any strides: one that a kernel cannot take is copied first.
"""

from quark.functional.attention import convert_pages, frame_attention, qkv_projection
from quark.functional.elementwise import (
    add,
    copy,
    copy_rows,
    divide,
    multiply,
    noise,
    randn,
    relu,
    silu,
    subtract,
)
from quark.functional.images import cells_to_pixels, conv2d, pixels_to_cells
from quark.functional.matrices import gemm, rmsnorm

__all__ = [
    "add",
    "cells_to_pixels",
    "conv2d",
    "convert_pages",
    "copy",
    "copy_rows",
    "divide",
    "frame_attention",
    "gemm",
    "multiply",
    "noise",
    "pixels_to_cells",
    "qkv_projection",
    "randn",
    "relu",
    "rmsnorm",
    "silu",
    "subtract",
]
