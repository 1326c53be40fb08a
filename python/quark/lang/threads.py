"""How many threads a kernel has, what they know of themselves, and how they work together."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from quark._native import Builder, RegisterType
from quark.lang import _trace
from quark.lang._trace import refuse
from quark.lang.control import loop_index, when
from quark.lang.functions import ceil_div
from quark.lang.values import SCALAR, Operand, Size, Value, as_value, extent_of

_ITEM_THREADS = 128


def set_grid(blocks: int | Size | Sequence[int | Size], threads: int) -> None:
    """So many blocks along up to three axes, of which only the first may be dynamic.

    `threads` is a multiple of 32, up to 1024. Without this call, a kernel is one warp.
    """
    across, *others = blocks if isinstance(blocks, Sequence) else [blocks]
    down, deep = (*others, 1, 1)[:2]
    if len(others) > 2 or not isinstance(down, int) or not isinstance(deep, int):
        refuse("a grid has up to three axes. The last two must be ints")
    _trace.mark()
    Builder.set_grid(extent_of(across), down, deep, threads)


def items(count: int | Size) -> Iterator[Value]:
    """In place of `set_grid`: `for i in items(n)` gives the kernel a thread for each `i`."""
    set_grid(
        ceil_div(count, _ITEM_THREADS) if isinstance(count, Size) or count else 1, _ITEM_THREADS
    )
    item = block_index() * _ITEM_THREADS + thread_index()
    branch = when(item < count)
    branch.__enter__()  # A `with` would end it quietly at a `break`.
    yield loop_index(item)
    branch.__exit__(None, None, None)


def _own(op: str, attribute: int = 0) -> Value:
    _trace.mark()
    return Value.of(Builder.apply(op, [], RegisterType.i32, attribute))


def block_index(axis: int = 0) -> Value:
    return _own("block_index", axis)


def thread_index() -> Value:
    """Within the block."""
    return _own("thread_index")


def lane_index() -> Value:
    """Within the warp of 32 threads."""
    return thread_index() % 32


def warp_index() -> Value:
    _trace.mark()
    return Value.of(Builder.warp_index())


def sync_block() -> None:
    """Waits for all of the block's threads, and shows them each other's stores."""
    _trace.mark()
    Builder.sync_block()


def target() -> str:
    """What the kernel is being built for, as "sm_90a" or "metal"."""
    _trace.mark()
    return Builder.target()


def print(text: str, *numbers: Operand) -> None:
    """Each thread that gets here writes a line, with a number in place of each `{}`."""
    values = [as_value(each) for each in numbers]
    if any(each.layout is not SCALAR for each in values):
        refuse("`print` takes single numbers")
    _trace.mark()
    Builder.print(text, [each.registers[0] for each in values])
