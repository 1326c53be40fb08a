"""What this thread knows of the kernel that it is tracing."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, TypeVar

from quark._native import Builder
from quark.errors import KernelError

if TYPE_CHECKING:
    from quark.lang.values import Value

Result = TypeVar("Result")

_OWN_FOLDER = str(Path(__file__).parent)
_CONTEXTLIB = contextmanager.__code__.co_filename


class Line(NamedTuple):
    file: str
    number: int

    def __str__(self) -> str:
        return f"{self.file}:{self.number}"


@dataclass(eq=False)
class Scope:
    """A kernel, loop, branch or callback. What is made in it ends with it."""

    kind: str
    line: Line
    carries: bool = False
    """Whether it can assign the variables of the scope around it."""
    is_open: bool = True
    variables: list[Value] = field(default_factory=list)


class _State(threading.local):
    def __init__(self) -> None:
        self.kernel = ""
        self.scopes: list[Scope] = []
        self.pinned: Line | None = None


_state = _State()


def users_frame() -> FrameType:
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code.co_filename.startswith((_OWN_FOLDER, _CONTEXTLIB)):
        frame = frame.f_back
    return frame


def users_line() -> Line:
    if _state.pinned:
        return _state.pinned
    frame = users_frame()
    return Line(frame.f_code.co_filename, frame.f_lineno)


def refuse(message: str, line: Line | None = None) -> NoReturn:
    kernel = f"kernel '{_state.kernel}' " if _state.scopes else ""
    raise KernelError(f"{kernel}({line or users_line()}): {message}")


def scopes() -> list[Scope]:
    """The innermost is last."""
    if not _state.scopes:
        refuse("this works only inside a function that `quark.lang.kernel` decorates")
    return _state.scopes


def mark(line: Line | None = None) -> Line:
    """Ascribes the next ops to the user's line."""
    scopes()
    line = line or users_line()
    Builder.ascribe_to(line.file.encode(errors="backslashreplace").decode(), line.number)
    return line


def require_open(made_in: Scope, what: str) -> None:
    if not made_in.is_open:
        refuse(
            f"{what} was made in the {made_in.kind} at {made_in.line}, which has ended. To take a "
            "value out of a loop or a branch, assign it to a `variable` from before"
        )


@contextmanager
def pinned(line: Line) -> Iterator[None]:
    """For work that a line asked for, and that is done later."""
    outer, _state.pinned = _state.pinned, line
    try:
        yield
    finally:
        _state.pinned = outer


def open_scope(kind: str, line: Line, carries: bool = False) -> Scope:
    _state.scopes.append(Scope(kind, line, carries))
    return _state.scopes[-1]


def close_scope(scope: Scope) -> None:
    if (last := _state.scopes[-1]) is not scope:
        refuse(f"a GPU {last.kind} cannot be left by `break` or `return`", last.line)
    _state.scopes.pop().is_open = False


def callback(kind: str, function: Callable[..., Result]) -> Callable[..., Result]:
    """For a part of the compiler to call, perhaps within loops and branches of its own."""
    line = users_line()

    def call(*args: Any) -> Result:
        depth = len(_state.scopes)
        scope = open_scope(kind, line)
        try:
            result = function(*args)
            close_scope(scope)
            if depth:
                mark(line)
        finally:
            for abandoned in _state.scopes[depth:]:
                abandoned.is_open = False
            del _state.scopes[depth:]
        return result

    return call


def trace(name: str, line: Line, body: Callable[[], None]) -> None:
    _state.kernel = name
    with pinned(line):
        whole = callback("kernel", body)
    whole()
