"""Tensors as a kernel sees them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from quark import _native
from quark._native import Register
from quark.lang import _trace
from quark.lang._trace import refuse
from quark.lang.values import (
    Operand,
    Value,
    as_value,
    elementwise,
    layout_of,
    register_of,
    size_of,
)
from quark.runtime.dtypes import FLOATS, dtype_name


class Tensor:
    """`x[i, j]` loads an element, and `x[i, j] = value` stores one. Fewer indices give a view.

    The indices may be tiles or rows, which gathers or scatters. Elements are read as f32 or i32.
    """

    def __init__(self, argument: _native.Argument, is_writable: bool) -> None:
        self._argument, self.is_writable = argument, is_writable
        self.scope = _trace.scopes()[-1]
        self.name, self.dtype, self.ndim = argument.name, argument.dtype(), argument.rank()

    @property
    def argument(self) -> _native.Argument:
        _trace.require_open(self.scope, f"this view of '{self.name}'")
        return self._argument

    @property
    def written(self) -> _native.Argument:
        if not self.is_writable:
            refuse(f"'{self.name}' is an input. To write it, give it a rule that begins with 'out'")
        return self.argument

    @property
    def shape(self) -> tuple[Any, ...]:
        """Each extent is an int, or a `Size` if it is dynamic."""
        return tuple(size_of(self._argument.size(axis)) for axis in range(self.ndim))

    def __getitem__(self, key: Any) -> Any:
        indices = key if isinstance(key, tuple) else (key,)
        if len(indices) >= self.ndim:
            return self.load(*indices)
        places = [register_of(each, "i32", "a view's index") for each in self._fitted(indices)]
        _trace.mark()
        return Tensor(_at(self.argument, places), self.is_writable)

    def __setitem__(self, key: Any, value: Operand) -> None:
        self.store(*(key if isinstance(key, tuple) else (key,)), value=value)

    def __iter__(self) -> Any:
        refuse(f"cannot iterate over '{self.name}': index it in a `range`")

    def load(self, *indices: Operand, mask: Value | bool = True) -> Value:
        """Where the mask is false, it reads nothing and gives 0."""
        argument = self.argument
        loaded = elementwise(
            lambda guard, *places: _at(argument, places).load(guard),
            "i32" if self.dtype == "i32" else "f32",
            *self._guarded(mask, self._element(indices)),
        )
        return loaded if self.dtype in FLOATS else loaded.astype("i32")

    def store(self, *indices: Operand, value: Operand, mask: Value | bool = True) -> None:
        """Where the mask is false, it writes nothing."""
        argument = self.written
        guard, *operands = self._guarded(mask, [self._to_stored(value), *self._element(indices)])
        _trace.mark()
        layout_of([guard, *operands]).for_each(
            lambda holds, number, *places: _at(argument, places).store(number, holds),
            [guard, *operands],
        )

    def _to_stored(self, value: Operand) -> Value:
        """Floats are cut towards 0 for i32. Bytes are rounded, and clamped."""
        return as_value(value).astype("i32" if self.dtype == "i32" else "f32")

    @staticmethod
    def _guarded(mask: Value | bool, operands: Sequence[Value]) -> list[Value]:
        holds = as_value(mask).astype("bool")
        return [layout_of([holds, *operands]).guard(holds), *operands]

    def _element(self, indices: Sequence[Operand]) -> list[Value]:
        if len(indices) != self.ndim:
            refuse(f"'{self.name}' has {self.ndim} axes, but got {len(indices)} indices")
        return self._fitted(indices)

    def _fitted(self, indices: Sequence[Operand]) -> list[Value]:
        fitted = []
        for index, extent in zip(indices, self.shape):
            if isinstance(index, slice):
                refuse(f"a kernel cannot slice '{self.name}': add the offset to the index")
            if isinstance(index, int) and isinstance(extent, int) and not -extent <= index < extent:
                refuse(f"'{self.name}' has no index {index} along an axis of {extent}")
            value = as_value(extent + index if isinstance(index, int) and index < 0 else index)
            if value.dtype not in ("i32", "u32"):
                refuse(f"an index of '{self.name}' must be an integer, but is {value!r}")
            fitted.append(value.astype("i32"))
        return fitted

    def __repr__(self) -> str:
        return f"the tensor '{self.name}'"


def _at(argument: _native.Argument, indices: Sequence[Register]) -> _native.Argument:
    for index in indices:
        argument = argument.at(index)
    return argument


def checked(tensor: object, role: str) -> Tensor:
    if not isinstance(tensor, Tensor):
        refuse(f"{role} must be one of the kernel's tensors, but is {tensor!r}")
    return tensor


def shared(*shape: int, dtype: object = "f32") -> Tensor:
    """An uninitialised tensor in the block's shared memory."""
    if not all(isinstance(extent, int) and extent > 0 for extent in shape):
        refuse(f"shared memory needs a shape of positive ints, but got {shape}")
    _trace.mark()
    return Tensor(_native.Argument.shared("shared memory", dtype_name(dtype), shape), True)
