"""Turning a Python function into a kernel, and calling it."""

from __future__ import annotations

import functools
import hashlib
import inspect
import itertools
import marshal
import numbers
import re
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, overload

from quark import _native
from quark.errors import InputError, KernelError
from quark.lang import _trace
from quark.lang.tensors import Tensor
from quark.lang.values import Value
from quark.runtime.device import Device, tracing
from quark.runtime.tensor import QuarkTensor

_TYPES = {"f32", "i32", "i8", "u8", "half", "mma", "any"}
_WORDS = _TYPES | {"out", "in_place", "strided", "contiguous", "aligned", "aligned_rows"}
_EXTENT = r"\s*(\*|\w+|\w+ or 1|groups of \w+)\s*"
_RULE = re.compile(rf"([\w\s]*)(\[{_EXTENT}(,{_EXTENT})*\])?")
_identities = itertools.count()
KERNELS: weakref.WeakValueDictionary[int, Kernel] = weakref.WeakValueDictionary()
"""By their numbers, which `torch.compile` can take for constants."""


def _whole_rule(name: str, text: str) -> str:
    """As the ops' own rules are written, which default to floats."""
    match = _RULE.fullmatch(text.strip())
    if not match or not (words := set(match[1].split())) <= _WORDS:
        raise InputError(f"cannot read the rule for '{name}', {text!r}: write it as 'out [M, N]'")
    if name == "out" or "in_place" in words:
        words.add("out")
    return " ".join([*sorted(words), *(() if words & _TYPES else ["any"]), match[2] or ""])


@functools.lru_cache(maxsize=4096)
def _identity_of(kernel: int, constants: tuple[tuple[str, type, Any], ...]) -> int:
    return next(_identities)


class Kernel:
    """A function that is traced into a GPU kernel. Calling it queues that kernel."""

    def __init__(
        self,
        function: Callable[..., None],
        rules: Mapping[str, str],
        dynamic: str,
        choices: Mapping[str, Sequence[int]],
    ) -> None:
        functools.update_wrapper(self, function)
        self.function, self.dynamic, self.number = function, dynamic, next(_identities)
        KERNELS[self.number] = self
        self.name = re.sub(r"^[^A-Za-z]+|\W", "", function.__name__, flags=re.ASCII) or "kernel"
        self.choices = {name: list(values) for name, values in choices.items()}
        parameters = inspect.signature(function).parameters.values()
        self.names = [each.name for each in parameters]
        self.positional = [each.name for each in parameters if each.kind != each.KEYWORD_ONLY]
        self.defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        if any(p.kind not in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY) for p in parameters):
            raise InputError(f"{self.name}: each parameter of a kernel needs a name of its own")
        for name in rules:
            if name not in self.positional:
                raise InputError(f"{self.name}: there is a rule for '{name}', which is no tensor")
        for name, values in self.choices.items():
            if name in self.positional or name not in self.names:
                raise InputError(
                    f"{self.name}: the choice '{name}' must be a keyword-only parameter"
                )
            if not values or not all(isinstance(each, int) for each in values):
                raise InputError(f"{self.name}: the choices for '{name}' must be ints")
        self.rules = {name: _whole_rule(name, rules.get(name, "")) for name in self.positional}
        self.outputs = [name for name, rule in self.rules.items() if "out" in rule.split()]
        self.ruled = {*rules, *self.outputs}
        code = inspect.unwrap(function).__code__
        self.line = _trace.Line(code.co_filename, code.co_firstlineno)
        self.digest = hashlib.sha256(marshal.dumps((code.co_code, code.co_names))).hexdigest()[:12]

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        given = self.bind(args, kwargs)
        if any(_is_torchs(each) for each in given.values()):
            from quark.torch._kernels import launch

            launch(self, given)
        else:
            self.run(given)

    def ir(self, *args: Any, target: str = "sm_90a", **kwargs: Any) -> str:
        """The kernel for these arguments, in quark's IR. They may be on any device."""
        return self._source("ir", target, self.bind(args, kwargs))

    def ptx(self, *args: Any, target: str = "sm_90a", **kwargs: Any) -> str:
        if target == "metal":
            raise InputError("PTX is for NVIDIA's targets: use `msl`")
        return self._source("ptx", target, self.bind(args, kwargs))

    def msl(self, *args: Any, **kwargs: Any) -> str:
        return self._source("msl", "metal", self.bind(args, kwargs))

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """By hand, since `torch.compile` traces it. The tuner's choices may be left out."""
        given = {**self.defaults, **dict(zip(self.positional, args)), **kwargs}
        if len(args) > len(self.positional):
            raise TypeError(f"{self.name} takes {len(self.positional)} arguments by position")
        for name in kwargs:
            if name not in self.names or name in self.positional[: len(args)]:
                raise TypeError(f"{self.name} got an unexpected or second '{name}'")
        for name in self.names:
            if name not in given and name not in self.choices:
                raise TypeError(f"{self.name} needs '{name}'")
        return {n: given[n] for n in self.names if n in kwargs or n not in self.choices}

    def is_number(self, name: str, value: object) -> bool:
        """Whether it is passed to each launch. What is neither that nor a tensor is a constant."""
        is_real = isinstance(value, numbers.Real) and not isinstance(value, bool)
        return is_real and name in self.positional

    def run(self, given: Mapping[str, Any]) -> None:
        device, op = self._op(given)
        outputs = [given[name] for name in self.outputs if given[name] is not None]
        for out in outputs:
            out._require_writable(self.name)
        device.run(op, [out._view for out in outputs])

    def _source(self, language: str, target: str, given: Mapping[str, Any]) -> str:
        if any(_is_torchs(each) for each in given.values()):
            from quark.torch._visit import call

            tensors = {name: each for name, each in given.items() if _is_torchs(each)}
            found: list[str] = []
            call(
                lambda **own: found.append(self._source(language, target, {**given, **own})),
                tensors,
            )
            return found[0]
        return _native.kernel_source(self._op(given)[1], target, language)

    def _op(self, given: Mapping[str, Any]) -> tuple[Device, _native.Op]:
        operands: list[tuple[str, Any, str]] = []
        constants: dict[str, Any] = {}
        tensors: dict[str, QuarkTensor] = {}
        for name, value in given.items():
            if isinstance(value, QuarkTensor) and name in self.positional:
                tensors[name] = value
                operands.append((name, value._view, self.rules[name]))
            elif hasattr(value, "__dlpack__") or (name in self.ruled and value is not None):
                raise TypeError(
                    f"{self.name}: '{name}' must be a QuarkTensor or torch's, "
                    f"and not keyword-only, but is a {type(value).__name__}"
                )
            elif self.is_number(name, value):
                operands.append((name, self._number(name, value), ""))
            else:
                constants[name] = value
        if not tensors:
            raise InputError(f"{self.name}: a kernel needs a tensor, which gives it its device")
        typed: Any = tuple((name, type(value), value) for name, value in constants.items())
        try:
            identity = _identity_of(self.number, typed)
        except TypeError as error:
            raise TypeError(f"{self.name}: constants must be hashable: {error}") from None
        choices = {name: own for name, own in self.choices.items() if name not in given}
        op = _native.kernel_call(
            self.name,
            identity,
            self._problem(tensors, constants) if choices else "",
            operands,
            self.dynamic,
            list(choices.items()),
            lambda own, chosen: self._trace(own, {**constants, **dict(zip(choices, chosen))}),
        )
        return next(iter(tensors.values()))._device, op

    def _number(self, name: str, value: Any) -> float:
        if not isinstance(value, numbers.Integral):
            return float(value)
        if not -(2**31) <= int(value) < 2**31:
            raise InputError(f"{self.name}: '{name}' must fit in i32, but is {value}")
        return int(value)

    def _problem(self, tensors: Mapping[str, QuarkTensor], constants: Mapping[str, Any]) -> str:
        """The same in every process, so that the tuner's answer lasts."""
        words = [f"{name}={each.dtype}{list(each.shape)}" for name, each in tensors.items()]
        words += [f"{name}={getattr(v, '__qualname__', v)}" for name, v in constants.items()]
        return " ".join([self.name, self.digest, *words])

    def _trace(self, operands: Mapping[str, Any], constants: Mapping[str, Any]) -> None:
        def argument(name: str, own: Any) -> Tensor | Value:
            if isinstance(own, _native.Register):
                return Value.of(own)
            own.is_written = name in self.outputs
            return Tensor(own, own.is_written)

        def body() -> None:
            own = {name: argument(name, each) for name, each in operands.items()}
            result: Any = self.function(**own, **constants)
            if result is not None:
                raise KernelError(
                    f"kernel '{self.name}' ({self.line}): it must store its results, and not "
                    "return them"
                )

        token = tracing.set(True)
        try:
            _trace.trace(self.name, self.line, body)
        finally:
            tracing.reset(token)


def _is_torchs(value: object) -> bool:
    return hasattr(type(value), "__torch_function__")


@overload
def kernel(function: Callable[..., None], /) -> Kernel: ...
@overload
def kernel(
    *, dynamic: str = "M", choices: Mapping[str, Sequence[int]] | None = None, **rules: str
) -> Callable[[Callable[..., None]], Kernel]: ...
def kernel(
    function: Callable[..., None] | None = None,
    /,
    *,
    dynamic: str = "M",
    choices: Mapping[str, Sequence[int]] | None = None,
    **rules: Any,
) -> Any:
    """Makes a kernel of a function: `@kernel`, or `@kernel(x="[M, N]", y="out [M, N]")`.

    A rule says what a tensor must be, and whether it is written, as one named `out` always is. One
    kernel serves every value of the extents that `dynamic` names. `choices` gives keyword-only
    parameters the ints that `quark.max_autotune` may try, of which the first is the default.
    """
    make = functools.partial(Kernel, rules=rules, dynamic=dynamic, choices=choices or {})
    return make if function is None else make(function)
