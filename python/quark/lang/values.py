"""Numbers on the GPU. Each operator on them adds ops to the kernel that is being traced."""

from __future__ import annotations

import functools
import numbers
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, Union

import numpy as np

from quark import _native
from quark._native import Builder, Register, RegisterType
from quark.lang import _trace
from quark.lang._trace import refuse

Operand = Union["Value", "Size", float]
TYPES = RegisterType.__members__


class Layout:
    """Which numbers a value's registers hold. This one is a single number in each thread."""

    def takes(self, other: Layout) -> bool:
        """Whether a value of the other layout broadcasts to this one."""
        return other is SCALAR

    def spread(self, value: Value) -> Sequence[Register]:
        """The registers of a value that it takes."""
        return value.registers

    def map(self, build: Callable[..., Register], dtype: str, operands: Sequence[Value]) -> Value:
        return Value(dtype, [build(*each) for each in zip(*map(self.spread, operands))], self)

    def guard(self, mask: Value) -> Value:
        """Also false for elements that a thread computes, and that do not exist."""
        return mask

    def for_each(self, act: Callable[..., None], operands: Sequence[Value]) -> None:
        for each in zip(*map(self.spread, operands)):
            act(*each)

    def reduce(self, name: str, value: Value) -> Value:
        """`name` is "sum", "max" or "mean"."""
        refuse(f"`{name}` goes along a row or a tile. For a warp's lanes, use `sum_over_lanes`")

    def __str__(self) -> str:
        return "a number"


SCALAR = Layout()


def _binary(name: str, swaps: bool = False) -> Callable[[Value, Operand], Value]:
    return lambda a, b: _combine(name, b, a) if swaps else _combine(name, a, b)


def _in_place(name: str) -> Callable[[Value, Operand], Value]:
    def update(a: Value, b: Operand) -> Value:
        result = _combine(name, a, b)
        return a.assign(result) if a.is_variable else result

    return update


class Value:
    """A number in each thread, a tile, or a row. Its `dtype` is "f32", "i32", "u32" or "bool"."""

    __array_ufunc__ = None  # So that `numpy_scalar * value` comes here.

    def __init__(self, dtype: str, registers: Sequence[Register], layout: Layout = SCALAR) -> None:
        self.dtype, self._registers, self.layout = dtype, registers, layout
        self.scope = _trace.scopes()[-1]
        self.is_variable = self.is_index = False

    @classmethod
    def of(cls, register: Register) -> Value:
        return cls(register.type().name, [register])

    @property
    def registers(self) -> Sequence[Register]:
        _trace.require_open(self.scope, "a value")
        return self._registers

    def snapshot(self) -> Value:
        """It keeps its numbers when a variable changes."""
        return Value(self.dtype, self.registers, self.layout) if self.is_variable else self

    def assign(self, value: Operand) -> Value:
        """Changes a `variable`, as `+=` and the like do."""
        if not self.is_variable:
            refuse("only a `variable` can be assigned")
        _trace.require_open(self.scope, "a variable")
        scopes = _trace.scopes()
        for inner in scopes[scopes.index(self.scope) + 1 :]:
            if not inner.carries:
                refuse(f"the {inner.kind} at {inner.line} cannot assign a variable from outside")
        new = as_value(value, self.dtype)
        if not self.layout.takes(new.layout):
            refuse(f"cannot assign {new.layout} to a variable that is {self.layout}")
        if new.dtype != self.dtype and self.dtype != "f32":
            refuse(f"cannot assign {new.dtype} to a variable of {self.dtype}: use `astype`")
        self._registers = self.layout.spread(new.astype(self.dtype))
        return self

    def astype(self, dtype: str) -> Value:
        """A float is cut towards 0. With "f16", "bf16" or "e4m3", it is rounded and stays f32."""
        if dtype in ("f16", "bf16", "e4m3"):
            return elementwise(lambda x: Builder.rounded(x, dtype), "f32", self.astype("f32"))
        if dtype not in TYPES:
            refuse(f"a value cannot be {dtype!r}")
        if dtype == self.dtype:
            return self.snapshot()
        if dtype == "bool":
            return self != 0
        if self.dtype == "bool":
            return where(self, as_value(1, dtype), 0)
        if self.dtype == "f32":
            whole = apply("floor", "f32", abs(self))
            return apply("convert", dtype, where(self < 0, -whole, whole))
        return apply("convert" if dtype == "f32" else "bitcast", dtype, self)

    def view(self, dtype: str) -> Value:
        """The same 32 bits as another type."""
        if "bool" in (dtype, self.dtype) or dtype not in TYPES:
            refuse(f"cannot view {self.dtype} as {dtype}")
        return apply("bitcast", dtype, self)

    __add__, __radd__, __iadd__ = _binary("add"), _binary("add", True), _in_place("add")
    __sub__, __rsub__, __isub__ = _binary("sub"), _binary("sub", True), _in_place("sub")
    __mul__, __rmul__, __imul__ = _binary("mul"), _binary("mul", True), _in_place("mul")
    __truediv__, __rtruediv__, __itruediv__ = _binary("/"), _binary("/", True), _in_place("/")
    __floordiv__, __rfloordiv__ = _binary("div"), _binary("div", True)
    __ifloordiv__ = _in_place("div")
    __mod__, __rmod__, __imod__ = _binary("rem"), _binary("rem", True), _in_place("rem")
    __and__, __rand__, __iand__ = _binary("and"), _binary("and", True), _in_place("and")
    __or__, __ror__, __ior__ = _binary("or"), _binary("or", True), _in_place("or")
    __xor__, __rxor__, __ixor__ = _binary("xor"), _binary("xor", True), _in_place("xor")
    __lshift__, __rlshift__ = _binary("shift_left"), _binary("shift_left", True)
    __rshift__, __rrshift__ = _binary("shift_right"), _binary("shift_right", True)
    __ilshift__, __irshift__ = _in_place("shift_left"), _in_place("shift_right")
    __lt__, __gt__ = _binary("less"), _binary("less", True)
    __le__, __ge__ = _binary("less_equal"), _binary("less_equal", True)
    __eq__, __ne__ = _binary("equal"), _binary("not_equal")  # type: ignore[assignment]
    __hash__ = object.__hash__

    def __neg__(self) -> Value:
        return self * -1 if self.dtype == "f32" else 0 - self

    def __invert__(self) -> Value:
        return self ^ {"bool": True, "u32": 2**32 - 1}.get(self.dtype, -1)

    def __abs__(self) -> Value:
        return apply("abs", "f32", self) if self.dtype == "f32" else where(self < 0, -self, self)

    def __pow__(self, power: int) -> Value:
        if not isinstance(power, int) or power < 1:
            refuse("`**` takes a positive int. For other powers, use `exp` and `log`")
        return functools.reduce(Value.__mul__, [self.snapshot()] * power)

    def __ipow__(self, power: int) -> Value:
        return self.assign(self**power) if self.is_variable else self**power

    def __bool__(self) -> NoReturn:
        refuse(
            "Python cannot decide on a GPU value, in `if`, `while`, `and`, `or`, `not`, `min` or "
            "`max`. Use `when`, `where`, `while_loop`, `&`, `|`, `~`, `minimum` or `maximum`"
        )

    def __index__(self) -> NoReturn:
        refuse("a GPU value is no Python number. Use quark.lang's `range`, or its functions")

    def __repr__(self) -> str:
        return f"<{self.layout} of {self.dtype} on the GPU>"


class Size:
    """A dynamic extent. The host works out `+`, `*`, `//` and `ceil_div` for each launch."""

    def __init__(self, extent: _native.Extent) -> None:
        self.extent = extent

    def value(self) -> Value:
        _trace.mark()
        return Value.of(self.extent.register())

    def _on_host(self, name: str, other: Any) -> Any:
        if isinstance(other, Size) or (isinstance(other, int) and other > 0):
            return size_of(getattr(self.extent, name)(extent_of(other)))
        return getattr(self.value(), name.replace("true", "floor"))(other)

    def __add__(self, other: Any) -> Any:
        return self._on_host("__add__", other)

    def __mul__(self, other: Any) -> Any:
        return self._on_host("__mul__", other)

    def __floordiv__(self, other: Any) -> Any:
        return self._on_host("__truediv__", other)

    __radd__, __rmul__ = __add__, __mul__
    __hash__ = object.__hash__


def _on_the_gpu(name: str) -> Callable[..., Any]:
    return lambda size, *others: getattr(size.value(), name)(*others)


for _name in (
    *("sub", "rsub", "truediv", "rtruediv", "rfloordiv", "mod", "rmod", "neg"),
    *("lt", "le", "gt", "ge", "eq", "ne", "bool", "index"),
):
    setattr(Size, f"__{_name}__", _on_the_gpu(f"__{_name}__"))


def size_of(extent: _native.Extent) -> Any:
    """An int if it is static, and otherwise a `Size`."""
    known = extent.known()
    return Size(extent) if known is None else known


def extent_of(size: int | Size) -> _native.Extent:
    if isinstance(size, Value):
        refuse("this takes a size that the host knows, and got a GPU value")
    return size.extent if isinstance(size, Size) else _native.Extent(size)


def as_value(operand: Operand, like: str | None = None) -> Value:
    """A Python number takes that type, if it can."""
    if isinstance(operand, Value):
        return operand
    if isinstance(operand, Size):
        return operand.value()
    if isinstance(operand, bool | np.bool_):
        dtype = like or "bool"
    elif isinstance(operand, numbers.Integral):
        dtype = like if like in ("f32", "u32") else "i32"
    elif isinstance(operand, numbers.Real):
        dtype = "f32"
    else:
        refuse(f"expected a number or a GPU value, but got {operand!r}")
    _trace.mark()
    return Value(dtype, [Builder.constant(TYPES[dtype], float(operand))])


def register_of(operand: Operand, dtype: str, what: str) -> Register:
    value = as_value(operand)
    if value.layout is not SCALAR or value.dtype != dtype:
        refuse(f"{what} must be one {dtype}, but is {value!r}")
    return value.registers[0]


def layout_of(operands: Sequence[Value]) -> Layout:
    widest = SCALAR
    for operand in operands:
        if not widest.takes(operand.layout):
            if not operand.layout.takes(widest):
                refuse(f"cannot combine {widest} with {operand.layout}")
            widest = operand.layout
    return widest


def elementwise(build: Callable[..., Register], dtype: str, *operands: Value) -> Value:
    _trace.mark()
    return layout_of(operands).map(build, dtype, operands)


def apply(op: str, dtype: str, *operands: Value, attribute: int = 0) -> Value:
    """One of the IR's ops."""
    kind = TYPES[dtype]
    return elementwise(lambda *each: Builder.apply(op, each, kind, attribute), dtype, *operands)


def promoted(a: Operand, b: Operand) -> tuple[Value, Value]:
    """In one type: the later of theirs among bool, i32, u32 and f32."""
    if not isinstance(a, Value):
        b = as_value(b, "f32" if isinstance(a, float) else None)
        a = as_value(a, b.dtype)
    b = as_value(b, a.dtype)
    dtype = max(a.dtype, b.dtype, key=["bool", "i32", "u32", "f32"].index)
    return a.astype(dtype), b.astype(dtype)


def where(condition: Value | bool, a: Operand, b: Operand) -> Value:
    """`a` where the condition holds, and otherwise `b`. Both are computed."""
    holds = as_value(condition).astype("bool")
    a, b = promoted(a, b)
    if a.dtype == "bool":
        return (holds & a) | (~holds & b)
    return apply("select", a.dtype, holds, a, b)


_COMPARISONS = ("less", "less_equal", "equal", "not_equal")
_ON_BITS = ("and", "or", "xor")


def _combine(name: str, first: Operand, second: Operand) -> Value:
    a, b = promoted(first, second)
    if name == "/":
        # Dividing is slow, and a row or a tile often has one divisor.
        if isinstance(second, numbers.Real) and second:
            return a.astype("f32") * (1 / float(second))
        if a.layout is not SCALAR and not b.layout.takes(a.layout):
            return a.astype("f32") * (1 / b)
        return apply("div", "f32", a.astype("f32"), b.astype("f32"))
    if a.dtype == "f32" and name in ("div", "rem", "shift_left", "shift_right", *_ON_BITS):
        refuse("`//`, `%`, shifts and operators on bits take integers, but got f32")
    if a.dtype == "bool" and name not in _ON_BITS:
        a, b = a.astype("i32"), b.astype("i32")
    return apply(name, "bool" if name in _COMPARISONS else a.dtype, a, b)
