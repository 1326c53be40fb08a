"""The function that an op gets from its signature in C++, with no Python written for it.

Its parameters are the required tensors, then the other inputs, and then by keyword the outputs.
An extent that begins the first tensor's shape stands for any leading axes.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from quark import _native
from quark.errors import InputError
from quark.functional._rows import RowCall
from quark.runtime.dtypes import SIZES
from quark.runtime.tensor import QuarkTensor

_BY_EITHER = inspect.Parameter.POSITIONAL_OR_KEYWORD


class Term(NamedTuple):
    name: str
    broadcasts: bool
    divides: bool


@dataclass(frozen=True)
class Field:
    name: str
    kind: type
    """`QuarkTensor`, a kind of number, or `str` for an activation."""
    default: Any
    words: Sequence[str]
    shape: Sequence[Term]

    @classmethod
    def of(cls, name: str, kind: str, blank: Any, words: list[str], terms: list[Any]) -> Field:
        shape = [Term(*each) for each in terms]
        if isinstance(blank, _native.Activation):
            return cls(name, str, None if blank.name == "none" else blank.name, words, shape)
        absent = {"tensor": QuarkTensor, "int": int, "float": float}[kind]
        return cls(name, absent if blank is None else type(blank), blank, words, shape)

    @property
    def is_required(self) -> bool:
        return self.kind is QuarkTensor and "optional" not in self.words

    @property
    def dtype(self) -> str | None:
        return next((word for word in self.words if word in SIZES), None)


class DerivedOp:
    def __init__(self, name: str) -> None:
        self.name = name
        self.doc, described = _native.signatures[name]
        fields = [Field.of(*each) for each in described]
        self.outputs = [each for each in fields if "out" in each.words]
        self.results = [each for each in self.outputs if each.is_required]
        self.inputs = sorted(
            (each for each in fields if "out" not in each.words), key=lambda f: not f.is_required
        )
        self.rows = self.inputs[0].shape[0] if self.inputs[0].shape else None

    def signature(self, tensor: type, with_outputs: bool) -> inspect.Signature:
        def parameter(field: Field, by_keyword: bool) -> inspect.Parameter:
            kind: Any = tensor if field.kind is QuarkTensor else field.kind
            place = inspect.Parameter.KEYWORD_ONLY if by_keyword else _BY_EITHER
            if field.is_required and not by_keyword:
                return inspect.Parameter(field.name, place, annotation=kind)
            kind = kind | None if field.default is None else kind
            return inspect.Parameter(field.name, place, default=field.default, annotation=kind)

        count = len(self.results)
        return inspect.Signature(
            [parameter(each, False) for each in self.inputs]
            + [parameter(each, True) for each in self.outputs if with_outputs],
            return_annotation=tensor if count == 1 else tuple.__class_getitem__((tensor,) * count),
        )

    def shapes(self, given: Mapping[str, Any]) -> dict[str, tuple[Any, ...]]:
        """Of the outputs, and under "" the leading axes. Extents may be symbolic."""
        first = self.inputs[0]
        if not first.shape:
            raise TypeError(f"{self.name}: the rule for '{first.name}' needs a shape")
        inner = len(first.shape) - 1
        if given[first.name].ndim < max(inner, 1):
            raise InputError(f"{self.name}: '{first.name}' must have {max(inner, 1)} or more axes")
        leading = tuple(given[first.name].shape[: given[first.name].ndim - inner])
        known: dict[str, Any] = {}
        for field in self.inputs:
            if field.kind is QuarkTensor and given[field.name] is not None:
                for term, extent in zip(field.shape[::-1], tuple(given[field.name].shape)[::-1]):
                    if not (term.broadcasts or term.divides):
                        known.setdefault(term.name, extent)

        def shape_of(field: Field) -> tuple[Any, ...]:
            has_rows = self.has_rows(field)
            rest = [term.name for term in field.shape[has_rows:]]
            if unknown := [name for name in rest if not name.isdigit() and name not in known]:
                raise TypeError(f"{self.name}: no input gives the {unknown[0]} of '{field.name}'")
            extents = [int(name) if name.isdigit() else known[name] for name in rest]
            return (*(leading if has_rows else ()), *extents)

        return {"": leading, **{each.name: shape_of(each) for each in self.outputs}}

    def has_rows(self, field: Field) -> bool:
        return bool(field.shape) and field.shape[0] == self.rows

    def fit(self, call: RowCall, field: Field, value: Any, leading: tuple[int, ...]) -> Any:
        if field.kind is str:
            return call.activation(value)
        if field.kind is not QuarkTensor or value is None:
            return value
        if self.has_rows(field):
            call.check(
                value.shape[: len(leading)] == leading
                and value.ndim == len(leading) + len(field.shape) - 1,
                f"'{field.name}' must have the leading axes {list(leading)}, but is {value}",
            )
            return call.dense(value.reshape(math.prod(leading), *value.shape[len(leading) :]))
        if len(field.shape) == 2 and (field.shape[0].divides or field.shape[0].name == "1"):
            return call.groups(value)
        return call.dense(value) if value.ndim else value[None]

    def run(self, given: Mapping[str, Any]) -> Any:
        fields = [*self.inputs, *self.outputs]
        call = RowCall(
            self.name,
            any(word.startswith("aligned") for each in fields for word in each.words),
            **{each.name: given[each.name] for each in fields if each.kind is QuarkTensor},
        )
        shapes = self.shapes(given)
        leading = shapes[""]
        operands = {
            each.name: self.fit(call, each, given[each.name], leading) for each in self.inputs
        }
        inputs = list(call.inputs)
        results = []
        for field in self.outputs:
            if not field.is_required and given[field.name] is None:
                continue
            shape = shapes[field.name]
            result = call.result(shape, field.dtype or call.first.dtype, given[field.name])
            inner = shape[len(leading) :]
            rows = call.written(
                result if shape else result[None], inputs if "in_place" in field.words else ()
            )
            operands[field.name] = rows.reshape(
                *((math.prod(leading), *inner) if self.has_rows(field) else shape)
            )
            results += [result] if field.is_required else []
        call.run(self.name, **operands)
        return results[0] if len(results) == 1 else tuple(results)

    def function(self, signature: inspect.Signature, body: Callable[..., Any]) -> Any:
        """A function of that signature, which gives `body` all its arguments by name."""

        def function(*args: Any, **kwargs: Any) -> Any:
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            return body(bound.arguments)

        function.__name__ = function.__qualname__ = self.name
        function.__doc__ = self.doc
        function.__dict__["__signature__"] = signature
        return function


DERIVED_OPS = [DerivedOp(name) for name in _native.signatures]
FUNCTIONS = {op.name: op.function(op.signature(QuarkTensor, True), op.run) for op in DERIVED_OPS}
