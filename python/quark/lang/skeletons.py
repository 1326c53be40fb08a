"""GEMM and attention with parts of your own. Each builds a whole kernel, on quark's main loops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from quark import _native
from quark._native import Register
from quark.lang import _trace
from quark.lang.tensors import Tensor, checked
from quark.lang.tiles import Tile
from quark.lang.values import Operand, Value, as_value, register_of


class _GemmTile(Tile):
    def __init__(self, native: _native.GemmTile) -> None:
        self._native = native
        self._place(native.coord())

    def _load(self, tensor: Tensor) -> Sequence[Register]:
        return self._native.load(tensor.argument)

    def _store(self, argument: _native.Argument, floats: Sequence[Register]) -> None:
        self._native.store(argument, floats)


def gemm(
    a: Tensor,
    weight: Tensor,
    epilogue: Callable[[Value, Tile], None],
    *,
    columns: int = 32,
    fast_accum: bool = False,
) -> None:
    """Hands each tile of `a @ weight.T` to `epilogue(sums, tile)`.

    A tile has 16 rows, and 32, 64 or 128 `columns`. What `tile.load` gives is fetched during the
    main loop. It may also have a row for each of some equal groups of the product's rows. `a` and
    `weight` are f16, bf16, e4m3 or i8, in rows that are multiples of 16 bytes.
    """

    def finish(native: _native.GemmTile) -> None:
        tile = _GemmTile(native)
        epilogue(Value("f32", native.sums(), tile._layout), tile)

    operands = checked(a, "'a'").argument, checked(weight, "'weight'").argument
    _trace.mark()
    _native.GemmTile.for_each(*operands, _trace.callback("epilogue", finish), columns, fast_accum)


class ScorePlace(NamedTuple):
    """Where a score lies. Each of the first four is within its tensor's extent."""

    sequence: Value
    head: Value
    query: Value
    key: Value
    position: Value
    """The query's own place among the keys, of which the queries are the last."""


def attention(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    out: Tensor,
    *,
    score: Callable[[Value, ScorePlace], Operand] | None = None,
    mask: Callable[[ScorePlace], Value] | None = None,
    causal: bool = False,
    window: int = 0,
    scale: float | None = None,
    lengths: Tensor | None = None,
    block_table: Tensor | None = None,
) -> None:
    """As `quark.functional.attention`. `score(s, place)` changes each scaled score.

    `mask(place)` says whether a query sees a key. Unlike `causal` and `window`, it skips no work.
    """
    if any(isinstance(each, Value) for each in (causal, window, scale)):
        _trace.refuse("'causal', 'window' and 'scale' must be constants, as keyword-only ones are")

    def rescore(scaled: Register, place: Sequence[Register]) -> Register:
        assert score
        changed = score(Value.of(scaled), ScorePlace(*map(Value.of, place)))
        return register_of(as_value(changed).astype("f32"), "f32", "a score")

    def sees(place: Sequence[Register]) -> Register:
        assert mask
        return register_of(mask(ScorePlace(*map(Value.of, place))), "bool", "a mask's result")

    given = {"queries": queries, "keys": keys, "values": values}
    tensors = [checked(tensor, f"'{name}'").argument for name, tensor in given.items()]
    tensors.append(checked(out, "'out'").written)
    for name, table in ("lengths", lengths), ("block_table", block_table):
        tensors.append(
            _native.Argument() if table is None else checked(table, f"'{name}'").argument
        )
    _trace.mark()
    _native.attend(
        tensors,
        causal,
        window,
        scale,
        _trace.callback("score function", rescore) if score else None,
        _trace.callback("mask function", sees) if mask else None,
    )
