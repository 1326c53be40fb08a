"""Parts of a matrix that a warp holds in its registers, as the tensor cores leave them."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from dataclasses import dataclass

from quark import _native
from quark._native import Register
from quark.lang import _trace
from quark.lang._trace import refuse
from quark.lang.functions import max_over_lanes, maximum, sum_over_lanes
from quark.lang.tensors import Tensor, checked
from quark.lang.values import SCALAR, Layout, Operand, Value, as_value, register_of

_FRAGMENT = 8
_QUAD = 4


@dataclass(frozen=True)
class TileLayout(Layout):
    """A lane has two neighbours in each fragment of 8 x 8, or with one column a number a row."""

    rows: int
    columns: int

    def bands(self) -> list[int]:
        """For each register, which 8 rows it is in."""
        down = list(range(self.rows // _FRAGMENT))
        if self.columns == 1:
            return down
        return [band for band in down * (self.columns // _FRAGMENT) for _ in (0, 1)]

    def takes(self, other: Layout) -> bool:
        return other in (SCALAR, self, TileLayout(self.rows, 1))

    def spread(self, value: Value) -> Sequence[Register]:
        own = value.registers
        if value.layout == self:
            return own
        return [own[0 if value.layout is SCALAR else band] for band in self.bands()]

    def reduce(self, name: str, value: Value) -> Value:
        if self.columns == 1:
            return value
        combine, over_lanes = (
            (maximum, max_over_lanes) if name == "max" else (operator.add, sum_over_lanes)
        )
        by_band: dict[int, list[Value]] = {}
        for band, register in zip(self.bands(), value.registers):
            by_band.setdefault(band, []).append(Value.of(register))
        results = [over_lanes(functools.reduce(combine, own), _QUAD) for own in by_band.values()]
        total = Value("f32", [each.registers[0] for each in results], TileLayout(self.rows, 1))
        return total / self.columns if name == "mean" else total

    def __str__(self) -> str:
        return f"a {self.rows} x {self.columns} tile"


class Tile:
    """A warp's place in a matrix. The values that it gives have a number for each element there."""

    def __init__(self, row: Operand, column: Operand, rows: int, columns: int) -> None:
        """`rows` is a multiple of 16. `column` and `columns` are multiples of 8."""
        if rows < 1 or columns < 1 or rows % (2 * _FRAGMENT) or columns % _FRAGMENT:
            refuse(f"a tile's shape must be a multiple of 16 x 8, but is {rows} x {columns}")
        corner = [register_of(each, "i32", "a tile's corner") for each in (row, column)]
        self._place(_native.TileCoord(corner[0], corner[1], rows, columns))

    def _place(self, coord: _native.TileCoord) -> None:
        self._coord, self._scope = coord, _trace.scopes()[-1]
        self.shape = (coord.rows, coord.columns)
        self._layout = TileLayout(*self.shape)

    def _begin(self) -> _native.TileCoord:
        _trace.require_open(self._scope, "a tile")
        _trace.mark()
        return self._coord

    @property
    def rows(self) -> Value:
        """Each element's row in the matrix. It may lie past the last."""
        coord = self._begin()
        layout = TileLayout(coord.rows, 1)
        return Value("i32", [coord.lane_row(band) for band in layout.bands()], layout)

    @property
    def columns(self) -> Value:
        """Likewise, each element's column."""
        coord = self._begin()
        firsts = [Value.of(coord.lane_column(each)) for each in range(coord.columns // _FRAGMENT)]
        bands = range(coord.rows // _FRAGMENT)
        every = [(first + i).registers[0] for first in firsts for _ in bands for i in (0, 1)]
        return Value("i32", every, self._layout)

    def full(self, value: Operand) -> Value:
        """That value everywhere, as f32."""
        return Value("f32", self._floats(value), self._layout)

    def load(self, tensor: Tensor) -> Value:
        """This place in a matrix or a vector. Extents of 1 are broadcast. Past the edges is 0."""
        self._begin()
        return Value("f32", self._load(checked(tensor, "what a tile loads")), self._layout)

    def store(self, tensor: Tensor, value: Operand) -> None:
        """Writes what lies inside the matrix."""
        argument, floats = checked(tensor, "what a tile stores to").written, self._floats(value)
        self._begin()
        self._store(argument, floats)

    def _floats(self, value: Operand) -> Sequence[Register]:
        floats = as_value(value).astype("f32")
        if not self._layout.takes(floats.layout):
            refuse(f"cannot put {floats.layout} in {self._layout}")
        return self._layout.spread(floats)

    def _load(self, tensor: Tensor) -> Sequence[Register]:
        return self._coord.load(tensor.argument)

    def _store(self, argument: _native.Argument, floats: Sequence[Register]) -> None:
        self._coord.store(argument, floats)
