"""GPU kernels in Python. A function that `kernel` decorates is traced into quark's IR.

>>> @ql.kernel
... def double(x, out):
...     for i in ql.items(x.shape[0]):
...         out[i] = 2 * x[i]
"""

from quark.lang.control import range, variable, when, while_loop
from quark.lang.functions import (
    ceil_div,
    cos,
    exp,
    exp2,
    floor,
    fma,
    gelu,
    log,
    log2,
    max,
    max_over_lanes,
    maximum,
    mean,
    min,
    minimum,
    reciprocal,
    relu,
    rsqrt,
    shuffle_xor,
    sigmoid,
    silu,
    sin,
    sqrt,
    sum,
    sum_over_lanes,
    tanh,
)
from quark.lang.kernels import Kernel, kernel
from quark.lang.matrices import (
    SharedTile,
    commit_copies,
    mma,
    pipeline,
    shared_tile,
    wait_for_copies,
)
from quark.lang.rows import Row, for_each_row
from quark.lang.skeletons import ScorePlace, attention, gemm
from quark.lang.tensors import Tensor, shared
from quark.lang.threads import (
    block_index,
    items,
    lane_index,
    print,
    set_grid,
    sync_block,
    target,
    thread_index,
    warp_index,
)
from quark.lang.tiles import Tile
from quark.lang.values import Size, Value, where

__all__ = [
    "Kernel",
    "Row",
    "ScorePlace",
    "SharedTile",
    "Size",
    "Tensor",
    "Tile",
    "Value",
    "attention",
    "block_index",
    "ceil_div",
    "commit_copies",
    "cos",
    "exp",
    "exp2",
    "floor",
    "fma",
    "for_each_row",
    "gelu",
    "gemm",
    "items",
    "kernel",
    "lane_index",
    "log",
    "log2",
    "max",
    "max_over_lanes",
    "maximum",
    "mean",
    "min",
    "minimum",
    "mma",
    "pipeline",
    "print",
    "range",
    "reciprocal",
    "relu",
    "rsqrt",
    "set_grid",
    "shared",
    "shared_tile",
    "shuffle_xor",
    "sigmoid",
    "silu",
    "sin",
    "sqrt",
    "sum",
    "sum_over_lanes",
    "sync_block",
    "tanh",
    "target",
    "thread_index",
    "variable",
    "wait_for_copies",
    "warp_index",
    "when",
    "where",
    "while_loop",
]
