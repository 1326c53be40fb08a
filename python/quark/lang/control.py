"""Loops and branches that the GPU takes. Python's own specialise and unroll the kernel."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from quark._native import Builder, Region, Register, RegisterType
from quark.lang import _syntax, _trace
from quark.lang._trace import refuse
from quark.lang.rows import RowValue
from quark.lang.values import Operand, Value, as_value, register_of


def variable(initial: Operand) -> Value:
    """A value that loops and branches can change, by `assign`, `+=` and the like."""
    first = as_value(initial)
    if isinstance(first, RowValue):
        refuse("a whole row cannot be a variable")
    made = Value(first.dtype, first.registers, first.layout)
    made.is_variable = True
    made.scope.variables.append(made)
    return made


def _is_usable(value: object) -> bool:
    return value.scope.is_open if isinstance(value, Value) else isinstance(value, numbers.Real)


class _Construct:
    """A loop or a branch. It carries every variable that its body could assign."""

    def __init__(self, kind: str) -> None:
        self.kind, self.line = kind, _trace.mark()
        self.variables: list[Value] = []
        for scope in reversed(_trace.scopes()):
            self.variables += scope.variables
            if not scope.carries:
                break
        self.initial = self.read()
        self.types = [each.type() for each in self.initial]
        self.regions: list[Region] = []

    def read(self) -> list[Register]:
        return [register for each in self.variables for register in each.registers]

    def rebind(self, registers: Sequence[Register]) -> None:
        rest = iter(registers)
        for each in self.variables:
            each._registers = [next(rest) for _ in each.registers]

    def open(self, *leading: RegisterType) -> list[Register]:
        """Returns the arguments that come before the variables'."""
        arguments = Builder.open_region([] if self.kind == "branch" else [*leading, *self.types])
        self.rebind(self.initial if self.kind == "branch" else arguments[len(leading) :])
        self.scope = _trace.open_scope(self.kind, self.line, carries=True)
        self.frame = _trace.users_frame()
        self.names = dict(self.frame.f_locals)
        return arguments[: len(leading)]

    def close(self, yields: Sequence[Register] | None = None) -> None:
        _trace.close_scope(self.scope)
        self.refuse_rebinding()
        self.regions.append(Builder.close_region(self.read() if yields is None else yields))

    def refuse_rebinding(self) -> None:
        """Python runs the body once, whatever the GPU will do, and its names follow Python."""
        for name, new in self.frame.f_locals.items():
            old = self.names.get(name)
            if new is old or not _is_usable(old) or not isinstance(new, Value | numbers.Real):
                continue
            if isinstance(new, Value):
                # What a branch has made is refused later, if that is used outside it.
                is_harmless = new.is_index or (self.kind == "branch" and not _is_usable(new))
            else:
                is_harmless = not isinstance(old, Value) and new == old
            if not is_harmless and name not in _syntax.loop_targets(self.line):
                refuse(
                    f"this {self.kind} rebinds `{name}`, which is from before it. To have the GPU "
                    "change it, make it a `variable` and use `assign` or `+=`. Or else rename it",
                    self.line,
                )

    def finish(self, op: str, operands: Sequence[Register]) -> None:
        _trace.mark(self.line)
        self.rebind(Builder.control(op, operands, self.types, self.regions))


def range(start: Operand, stop: Operand | None = None, step: int = 1) -> Iterator[Value]:
    """As Python's, with a positive step: `for i in range(n)`."""
    if not isinstance(step, int) or step < 1:
        refuse(f"a loop's step must be a positive int, but is {step!r}")
    bounds = (0, start, step) if stop is None else (start, stop, step)
    operands = [register_of(each, "i32", "a loop's bound") for each in bounds]
    loop = _Construct("loop")
    yield loop_index(Value.of(*loop.open(RegisterType.i32)))
    loop.close()
    loop.finish("for", [*operands, *loop.initial])


def loop_index(value: Value) -> Value:
    """A `for` may bind it to any name."""
    value.is_index = True
    return value


def while_loop(condition: Callable[[], Value]) -> Iterator[None]:
    """`for _ in while_loop(lambda: x < limit)`."""
    loop = _Construct("loop")
    loop.open()
    holds = _trace.callback("condition", lambda: register_of(condition(), "bool", "a condition"))
    loop.close([holds()])
    loop.open()
    yield
    loop.close()
    loop.finish("while", loop.initial)


@contextmanager
def when(condition: Value | bool) -> Iterator[None]:
    """`with when(x < limit):` runs its body in the threads where that holds."""
    holds = register_of(as_value(condition).astype("bool"), "bool", "a condition")
    branch = _Construct("branch")
    if exit_line := _syntax.early_exit(branch.line):
        refuse("a GPU branch cannot be left early: put the rest in a `when` of its own", exit_line)
    branch.open()
    yield
    branch.close()
    branch.open()
    branch.close()
    branch.finish("if", [holds])
