"""Memory-bound kernels that treat each row of a matrix as one value.

A row may be far longer than the registers. So a value is a formula, which each reduction works out
in a sweep over the row, a part at a time. The stores all come in one last sweep.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from quark import _native
from quark._native import Builder, Register
from quark.lang import _trace
from quark.lang._trace import refuse
from quark.lang.tensors import Tensor, checked
from quark.lang.values import SCALAR, Layout, Operand, Value, as_value

_ROLES = ("inputs", "outputs", "tables", "vectors")


@dataclass
class _Part:
    """Some of a thread's elements of the row, and what has been worked out for them."""

    native: _native.RowPart
    known: dict[Value, Sequence[Register]] = field(default_factory=dict)

    def evaluate(self, value: Value) -> Sequence[Register]:
        if not isinstance(value, RowValue):
            return [value.registers[0]] * self.native.size()
        pending = [value]  # A formula may be deeper than Python's stack.
        while pending:
            last = pending[-1]
            needed = [x for x in last.operands if isinstance(x, RowValue) and x not in self.known]
            if needed:
                pending += needed
            elif pending.pop() not in self.known:
                _trace.mark(last.line)
                self.known[last] = last.formula(
                    self.native, *map(self.evaluate_known, last.operands)
                )
        return self.known[value]

    def evaluate_known(self, value: Value) -> Sequence[Register]:
        return self.known[value] if isinstance(value, RowValue) else self.evaluate(value)


class RowValue(Value):
    def __init__(
        self,
        dtype: str,
        row: Row,
        formula: Callable[..., Sequence[Register]],
        operands: Sequence[Value] = (),
    ) -> None:
        """`formula` gets a part, and the registers of each operand there."""
        super().__init__(dtype, [], row)
        for each in operands:
            _trace.require_open(each.scope, "a value")
        self.formula, self.line = formula, _trace.users_line()
        self.operands = [each.snapshot() for each in operands]


class Row(Layout):
    """One row of the matrix. All the threads that share it get the same results from it."""

    def __init__(self, width: int, native: _native.Row | None) -> None:
        """Without `native`, it only finds out which tensors the body uses."""
        self._native, self._width, self._scope = native, width, _trace.scopes()[-1]
        self._uses: dict[str, dict[str, _native.Argument]] = {role: {} for role in _ROLES}
        self._stores: list[tuple[_trace.Line, Callable[..., None], list[Value]]] = []
        self._stored: set[str] = set()
        self.index = Value.of(native.index()) if native else as_value(0)
        """The row's number."""
        self.columns: Value = RowValue("i32", self, lambda part: part.columns())

    def load(self, tensor: Tensor, at: Operand | None = None) -> Value:
        """This row of a matrix, or the row `at`, as f32.

        A vector serves all rows, and a matrix of fewer rows serves equal groups of them.
        """
        whole = checked(tensor, "what a row loads")
        if whole.name in self._stored:
            refuse(f"a row cannot load '{whole.name}' once it has stored it: use the value itself")
        argument = self._use(whole, at, "inputs").argument
        return RowValue("f32", self, lambda part: part.load(argument))

    def store(self, tensor: Tensor, value: Operand, at: Operand | None = None) -> None:
        """To this row of a matrix, or the row `at`. A single number goes to a vector's element."""
        whole, given = checked(tensor, "what a row stores to"), as_value(value)
        if whole.ndim == 1 and given.layout is SCALAR:
            if at is None:
                self._uses["vectors"][whole.name] = whole.argument
            whole.store(self.index if at is None else at, value=given, mask=self._is_leader())
            return
        if whole.ndim != 2 or not self.takes(given.layout):
            refuse(f"cannot store {given.layout} to a row of '{whole.name}'")
        argument = self._use(whole, at, "outputs").written
        self._stored.add(whole.name)
        self._defer(lambda part, floats: part.store(argument, floats), [given.astype("f32")])

    def _use(self, tensor: Tensor, at: Operand | None, role: str) -> Tensor:
        _trace.require_open(self._scope, "a row")
        self._uses[role if at is None else "tables"][tensor.name] = tensor.argument
        if at is not None and tensor.ndim != 2:
            refuse(f"with 'at', '{tensor.name}' must be a matrix")
        return tensor if at is None else tensor[at]

    def _is_leader(self) -> Value:
        _trace.mark()
        return Value.of(self._native.is_leader()) if self._native else as_value(True)

    def _require_own_scope(self, what: str) -> None:
        if _trace.scopes()[-1] is not self._scope:
            refuse(f"{what} cannot be in a GPU loop or branch: use `where`, or Python's own loops")

    def _defer(self, store: Callable[..., None], operands: Sequence[Value]) -> None:
        self._require_own_scope("a store of a row")
        self._stores.append((_trace.users_line(), store, [each.snapshot() for each in operands]))

    def _finish(self, native: _native.RowPart) -> None:
        part = _Part(native)
        ready = [[part.evaluate(each) for each in operands] for _, _, operands in self._stores]
        for (line, store, _), registers in zip(self._stores, ready):
            _trace.mark(line)
            store(native, *registers)

    def takes(self, other: Layout) -> bool:
        return other is SCALAR or other is self

    def map(self, build: Callable[..., Register], dtype: str, operands: Sequence[Value]) -> Value:
        return RowValue(dtype, self, lambda _, *own: [build(*each) for each in zip(*own)], operands)

    def guard(self, mask: Value) -> Value:
        return mask & RowValue("bool", self, lambda part: part.insides())

    def for_each(self, act: Callable[..., None], operands: Sequence[Value]) -> None:
        def scatter(_: _native.RowPart, *own: Sequence[Register]) -> None:
            for each in zip(*own):
                act(*each)

        self._defer(scatter, operands)

    def reduce(self, name: str, value: Value) -> Value:
        self._require_own_scope(f"`{name}` of a row")
        _trace.require_open(value.scope, "a value")
        if not self._native:
            return as_value(0.0)
        sweep = _trace.callback("sweep", lambda part: _Part(part).evaluate(value))
        _trace.mark()
        total = Value.of((self._native.max if name == "max" else self._native.sum)(sweep))
        return total / self._width if name == "mean" else total

    def __str__(self) -> str:
        return "a row"


def for_each_row(matrix: Tensor, body: Callable[[Row], None]) -> None:
    """Builds the whole kernel: `body(row)` for each row of an [M, N] matrix, with a static N."""
    first = checked(matrix, "the matrix")
    if first.ndim != 2 or not isinstance(first.shape[1], int):
        refuse(f"'{first.name}' must be a matrix with a static number of columns")
    uses: list[list[_native.Argument]] = []

    def run(native: _native.Row | None) -> None:
        row = Row(first.shape[1], native)
        row._uses["inputs"][first.name] = first.argument
        body(row)
        uses[:] = [list(each.values()) for each in row._uses.values()]
        if native:
            native.finish(_trace.callback("sweep", row._finish))

    Builder.rehearse(_trace.callback("row", lambda: run(None)))
    _trace.mark()
    _native.Row.for_each(uses, _trace.callback("row", run))
