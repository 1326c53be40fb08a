"""Functions of values. Those on floats are the hardware's fast approximations, or made of them."""

from __future__ import annotations

import math
from typing import Any

from quark.lang._trace import refuse
from quark.lang.values import (
    SCALAR,
    Operand,
    Size,
    Value,
    apply,
    as_value,
    extent_of,
    promoted,
    size_of,
    where,
)

_LOG2_E = math.log2(math.e)


def _float(x: Operand) -> Value:
    return as_value(x, "f32").astype("f32")


def exp2(x: Operand) -> Value:
    return apply("exp2", "f32", _float(x))


def log2(x: Operand) -> Value:
    return apply("log2", "f32", _float(x))


def exp(x: Operand) -> Value:
    return exp2(_float(x) * _LOG2_E)


def log(x: Operand) -> Value:
    return log2(x) * math.log(2)


def sqrt(x: Operand) -> Value:
    return apply("sqrt", "f32", _float(x))


def rsqrt(x: Operand) -> Value:
    return apply("rsqrt", "f32", _float(x))


def reciprocal(x: Operand) -> Value:
    return apply("reciprocal", "f32", _float(x))


def floor(x: Operand) -> Value:
    return apply("floor", "f32", _float(x))


def fma(a: Operand, b: Operand, addend: Operand) -> Value:
    return apply("fma", "f32", _float(a), _float(b), _float(addend))


def tanh(x: Operand) -> Value:
    """Its relative error is up to 2 ** -11."""
    return apply("tanh", "f32", _float(x))


def _within_a_turn(x: Operand) -> Value:
    turns = floor(fma(x, 1 / math.tau, 0.5))
    rounded = 6.2831854820251465  # As f32.
    return fma(turns, rounded - math.tau, fma(turns, -rounded, x))


def sin(x: Operand) -> Value:
    return apply("sin", "f32", _within_a_turn(x))


def cos(x: Operand) -> Value:
    return apply("cos", "f32", _within_a_turn(x))


def sigmoid(x: Operand) -> Value:
    return reciprocal(1 + exp2(_float(x) * -_LOG2_E))


def silu(x: Operand) -> Value:
    return sigmoid(x) * x


def gelu(x: Operand) -> Value:
    """The tanh form."""
    x, linear = _float(x), 2 * math.sqrt(2 / math.pi)
    return x * sigmoid(x * fma(x * x, 0.044715 * linear, linear))


def relu(x: Operand) -> Value:
    return where(as_value(x) < 0, 0, x)  # `maximum` would hide a NaN.


def maximum(a: Operand, b: Operand) -> Value:
    """If one of them is NaN, it gives the other."""
    a, b = promoted(a, b)
    return apply("max", a.dtype, a, b)


def minimum(a: Operand, b: Operand) -> Value:
    a, b = promoted(a, b)
    return apply("min", a.dtype, a, b)


def ceil_div(a: Any, b: Any) -> Any:
    """For ints, sizes and values that are not negative."""
    if isinstance(a, int | Size) and isinstance(b, int | Size):
        return size_of(extent_of(a).divide_up(extent_of(b)))
    return (a + (b - 1)) // b


def sum(x: Value) -> Value:
    """Along a row, or along each row of a tile, in f32."""
    return x.layout.reduce("sum", _float(x))


def mean(x: Value) -> Value:
    return x.layout.reduce("mean", _float(x))


def max(x: Value) -> Value:
    """It leaves out NaN."""
    return x.layout.reduce("max", _float(x))


def min(x: Value) -> Value:
    return -max(-_float(x))


def shuffle_xor(x: Operand, mask: int) -> Value:
    """The value of the lane `lane_index() ^ mask`. The whole warp must ask."""
    x = as_value(x)
    return apply("shuffle_xor", x.dtype, x, attribute=mask)


def _masks(x: Value, lanes: int) -> list[int]:
    if lanes not in (1, 2, 4, 8, 16, 32):
        refuse(f"cannot reduce over {lanes} lanes")
    if x.layout is not SCALAR:
        refuse(f"lanes reduce a number each, but got {x!r}: use `sum` or `max`")
    return [1 << bit for bit in range(lanes.bit_length() - 1)]


def sum_over_lanes(x: Value, lanes: int = 32) -> Value:
    """Over each group of so many neighbouring lanes. The whole warp must ask."""
    for mask in _masks(x, lanes):
        x = x + shuffle_xor(x, mask)
    return x.snapshot()


def max_over_lanes(x: Value, lanes: int = 32) -> Value:
    for mask in _masks(x, lanes):
        x = maximum(x, shuffle_xor(x, mask))
    return x.snapshot()
