"""Kernels of `quark.lang` on torch's tensors. Under a tracer, they all go through one custom op."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from quark.errors import InputError
from quark.lang.kernels import KERNELS, Kernel
from quark.torch import _eager

Kinds = tuple[tuple[str, str, Any], ...]
"""For each argument: its name, which of the op's lists has it, and if none does its value."""

_traced: list[tuple[Kernel, Kinds]] = []


@functools.lru_cache(maxsize=1024)
def _by_keyword(kernel: Kernel) -> Callable[..., None]:
    return lambda **given: kernel.run(given)


@torch.compiler.assume_constant_result
def _number_of(kernel: int, kinds: Kinds) -> int:
    _traced.append((KERNELS[kernel], kinds))
    return len(_traced) - 1


@torch.library.custom_op("quark::_kernel", mutates_args=["outputs"])
def _run_traced(
    number: int,
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
    ints: Sequence[int],
    floats: Sequence[float],
) -> None:
    kernel, kinds = _traced[number]
    lists: dict[str, Any] = {"inputs": inputs, "outputs": outputs, "ints": ints, "floats": floats}
    rest = {kind: iter(values) for kind, values in lists.items()}
    given = {name: next(rest[kind]) if kind else value for name, kind, value in kinds}
    _eager.run(_by_keyword(kernel), given, kernel.outputs)


def launch(kernel: Kernel, given: dict[str, Any]) -> None:
    for name, value in given.items():
        if not isinstance(value, Tensor):
            continue
        if value.requires_grad and torch.is_grad_enabled():
            raise InputError(
                f"{kernel.name} has no gradient, and '{name}' requires one: call it under "
                "torch.no_grad(), or in a torch.autograd.Function"
            )
        if value.dtype == torch.int64 and name in kernel.outputs:
            raise InputError(f"{kernel.name} cannot write '{name}', which is int64: use int32")
    if not torch.compiler.is_compiling() and _eager.is_plain_call(
        x for x in given.values() if isinstance(x, Tensor)
    ):
        _eager.run(_by_keyword(kernel), given, kernel.outputs)
        for name in kernel.outputs:
            if given[name] is not None:
                torch.autograd.graph.increment_version(given[name])
        return

    lists: dict[str, list[Any]] = {"inputs": [], "outputs": [], "ints": [], "floats": []}
    kinds = []
    for name, value in given.items():
        kind = ""
        if isinstance(value, Tensor):
            kind = "outputs" if name in kernel.outputs else "inputs"
        elif name in kernel.positional and not isinstance(value, bool):
            if isinstance(value, (int, torch.SymInt)):
                kind = "ints"
            elif isinstance(value, float):
                kind = "floats"
        if kind:
            lists[kind].append(value)
        kinds.append((name, kind, None if kind else value))
    _run_traced(_number_of(kernel.number, tuple(kinds)), *lists.values())
