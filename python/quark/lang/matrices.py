"""The parts of a tensor-core loop of your own: copies, pipelines and MMAs."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from quark import _native
from quark._native import Builder
from quark.lang import _trace, control
from quark.lang._trace import refuse
from quark.lang.tensors import Tensor, checked
from quark.lang.threads import sync_block
from quark.lang.tiles import Tile, TileLayout
from quark.lang.values import Operand, Value, as_value, register_of
from quark.runtime.dtypes import dtype_name


class SharedTile:
    """A matrix in shared memory, laid out for the tensor cores. `shared_tile` makes one."""

    def __init__(self, native: _native.SharedTile, is_transposed: bool = False) -> None:
        self._native, self._is_transposed = native, is_transposed
        self._scope = _trace.scopes()[-1]

    def _own(self) -> _native.SharedTile:
        _trace.require_open(self._scope, "a shared tile")
        _trace.mark()
        return self._native

    def _upright(self) -> _native.SharedTile:
        if self._is_transposed:
            refuse("only the right operand of `mma` can be transposed")
        return self._own()

    @property
    def T(self) -> SharedTile:
        return SharedTile(self._own(), not self._is_transposed)

    def __getitem__(self, stage: Operand) -> SharedTile:
        index = register_of(stage, "i32", "a stage")
        return SharedTile(self._upright().stage(index))

    def rows(self, first: Operand, count: int) -> SharedTile:
        """So many rows from `first` on, which is a multiple of 8."""
        start = register_of(first, "i32", "a row")
        return SharedTile(self._upright().row_range(start, count))

    def start_copy(self, tensor: Tensor, row: Operand, column: Operand) -> None:
        """The whole block starts to copy the part of a matrix with that corner.

        Past the edges it gives zeros. The column and the rows' starts are multiples of 16 bytes.
        """
        corner = [register_of(each, "i32", "a copy's corner") for each in (row, column)]
        self._upright().start_copy(checked(tensor, "what is copied").argument, *corner)


def shared_tile(rows: int, columns: int, dtype: object, stages: int = 1) -> SharedTile:
    """`tile[stage]` is one of its stages. A row has 32 to 1024 bytes, a power of two."""
    if min(rows, columns, stages) < 1 or rows % 8:
        refuse(f"a shared tile needs a multiple of 8 rows and a stage, but got {rows} and {stages}")
    _trace.mark()
    return SharedTile(_native.SharedTile.allocate(dtype_name(dtype), rows, columns, stages))


def commit_copies() -> None:
    """Closes a group of this thread's copies."""
    _trace.mark()
    Builder.commit_copies()


def wait_for_copies(unfinished: int = 0) -> None:
    """Until at most so many of this thread's groups are. Others see them after `sync_block`."""
    _trace.mark()
    Builder.wait_for_copies(unfinished)


def pipeline(
    steps: Operand, stages: int, fill: Callable[[Value, Value], None]
) -> Iterator[tuple[Value, Value]]:
    """`for step, stage in pipeline(...)` is a loop whose operands are fetched ahead.

    `fill(step, stage)` starts a step's copies. All of the block must take the loop.
    """
    if stages < 2:
        refuse(f"a pipeline needs at least 2 stages, but got {stages}")

    def start(step: Value, stage: Value) -> None:
        with control.when(step < steps):
            fill(step, stage)
        commit_copies()

    for first in range(stages - 1):
        start(as_value(first), as_value(first))
    for step in control.range(steps):
        wait_for_copies(stages - 2)
        sync_block()
        start(step + (stages - 1), (step + (stages - 1)) % stages)
        yield step, control.loop_index(step % stages)
    wait_for_copies()
    sync_block()


def mma(a: SharedTile | Value, b: SharedTile, sums: Value) -> Value:
    """`sums + a @ b`, in one warp. All sizes are multiples of 16, and `b` is f16 or bf16.

    `b` may be transposed, as `b.T`. If `a` is a tile's value, it is rounded to the type of `b`.
    """
    if not isinstance(b, SharedTile):
        refuse(f"the right operand of `mma` must be a shared tile, but is {b!r}")

    def place_of(value: object) -> tuple[_native.TileCoord, list[_native.Register]]:
        if not (isinstance(value, Value) and isinstance(value.layout, TileLayout)):
            refuse(f"`mma` takes a tile's values, but got {value!r}")
        tile = Tile(0, 0, value.layout.rows, value.layout.columns)
        return tile._coord, list(tile._floats(value))

    own = place_of(sums)
    if isinstance(a, SharedTile):
        result = b._own().multiply_shared(b._is_transposed, a._upright(), *own)
    else:
        left = place_of(a)
        result = b._own().multiply_tile(b._is_transposed, *left, *own)
    return Value("f32", result, sums.layout)
