"""The short way for an eager call, which needs neither torch's dispatcher nor quark's checks.

The first call with some layouts and numbers is recorded, on addresses that no memory has. Each
call then only allocates, and replays those launches on its own tensors.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from quark import _native
from quark.runtime.device import Device, is_tuning
from quark.runtime.dtypes import dtype_name
from quark.runtime.tensor import QuarkTensor
from quark.torch._visit import TYPES, Visit, call, is_simulated, place_of, stream_of

_PLAIN = (Tensor, torch.nn.Parameter)
_ALIGNMENT = 16
_SLOT_BYTES = 1 << 44
_FIRST_ADDRESS = 1 << 60
_MOST_PLANS = 1024


def is_plain_call(values: Iterable[Any]) -> bool:
    """Whether nothing of torch's needs to see it: no tracer, mode, transform or gradient."""
    if (
        torch._C._len_torch_dispatch_stack()
        or torch._C._is_torch_function_mode_enabled()
        or torch._C._are_functorch_transforms_active()
        or torch._C._get_tracing_state()
        or torch._C._is_any_autocast_enabled()
        or forward_ad._current_level >= 0
    ):
        return False
    has_gradients = torch.is_grad_enabled()
    for each in values:
        if type(each) in _PLAIN:
            if (has_gradients and each.requires_grad) or each.is_meta or each.is_neg():
                return False
        elif isinstance(each, (Tensor, list, tuple)):
            return False
    return True


class _NeedsMemory(Exception):
    """The call does more than launch kernels."""


class _Rehearsal(Visit):
    def __init__(self, place: torch.device, written: Collection[str]) -> None:
        super().__init__(place)
        self.recording, self.written = self.dispatcher.start_recording(), written
        self.slots: list[tuple[int, int, bool]] = []
        self.allocations: list[tuple[tuple[int, ...], torch.dtype]] = []

    def slot(self, dtype: str, like: Tensor, misalignment: int, is_written: bool) -> _native.Tensor:
        address = _FIRST_ADDRESS + len(self.slots) * _SLOT_BYTES + misalignment
        view = self.runtime.wrap(address, dtype, like.shape, like.stride())
        self.slots.append((address, view.span_bytes(), is_written))
        return view

    def to_quark(self, key: str, value: Any) -> Any:
        if not isinstance(value, Tensor):
            return value
        if value.dtype == torch.int64 or value.device != self.place or self.id == "cpu":
            raise _NeedsMemory
        misalignment = value.data_ptr() % _ALIGNMENT
        return QuarkTensor(
            self, self.slot(dtype_name(value.dtype), value, misalignment, key in self.written)
        )

    def empty(self, dtype: str, shape: Sequence[int]) -> _native.Tensor:
        self.allocations.append((tuple(shape), TYPES[dtype]))
        return self.slot(dtype, torch.empty(tuple(shape), device="meta"), 0, False)

    def number(self, value: float) -> _native.Tensor:
        raise _NeedsMemory

    def run(
        self, op: _native.Op, outputs: Sequence[_native.Tensor], reads_early: bool = False
    ) -> None:
        self.dispatcher.record_with(op, self.recording, self.empty)

    def index_of(self, result: QuarkTensor) -> int:
        """Among the allocations, of which it takes the whole and from now on gives the shape."""
        index = (result.data_ptr() - _FIRST_ADDRESS) // _SLOT_BYTES
        index -= len(self.slots) - len(self.allocations)
        if not 0 <= index < len(self.allocations) or result.size == 0:
            raise _NeedsMemory
        self.allocations[index] = (result.shape, self.allocations[index][1])
        return index


@dataclass(frozen=True)
class _Plan:
    replay: _native.Replay
    place: torch.device
    allocations: list[tuple[tuple[int, ...], torch.dtype]]
    results: int | list[int] | None


_plans: dict[tuple[Any, ...], _Plan | None] = {}


def _plan(
    function: Callable[..., Any], arguments: dict[str, Any], written: Collection[str]
) -> _Plan | None:
    visit = _Rehearsal(place_of(arguments), written)
    try:
        made = visit.call(function, arguments)
        if isinstance(made, QuarkTensor):
            results: int | list[int] | None = visit.index_of(made)
        elif made is None or (
            isinstance(made, tuple) and all(isinstance(x, QuarkTensor) for x in made)
        ):
            results = None if made is None else [visit.index_of(each) for each in made]
        else:
            return None
    except _NeedsMemory:
        return None
    replay = _native.Replay(visit.runtime, visit.recording, visit.slots)
    return _Plan(replay, visit.place, visit.allocations, results)


def run(
    function: Callable[..., Any],
    arguments: dict[str, Any],
    written: Collection[str] = (),
    out: Tensor | None = None,
) -> Any:
    """For a plain call. If it can, it makes its one result in `out`."""
    if is_tuning():
        return call(function, arguments)
    parts: list[Any] = [function, Device.tunings, is_simulated.get(), *arguments]
    addresses = []
    for each in arguments.values():
        if isinstance(each, Tensor):
            addresses.append(address := each.data_ptr())
            parts += each.dtype, each.shape, each.stride(), each.device, address % _ALIGNMENT
        else:
            parts += type(each), each
    key = tuple(parts)
    try:
        plan = _plans[key]
    except KeyError:
        if len(_plans) >= _MOST_PLANS:
            _plans.clear()
        plan = _plans[key] = _plan(function, arguments, written)
    except TypeError:  # The function says what is wrong with an argument that cannot be hashed.
        plan = None
    if plan is None:
        return call(function, arguments)
    made = [
        out
        if out is not None
        and index == plan.results
        and _can_take(out, shape, dtype, plan, arguments)
        else torch.empty(shape, dtype=dtype, device=plan.place)
        for index, (shape, dtype) in enumerate(plan.allocations)
    ]
    addresses += [each.data_ptr() for each in made]
    if not plan.replay.run(addresses, stream_of(plan.place)):
        return call(function, arguments)
    if isinstance(plan.results, list):
        return tuple(made[index] for index in plan.results)
    return None if plan.results is None else made[plan.results]


def _can_take(
    out: Tensor, shape: tuple[int, ...], dtype: torch.dtype, plan: _Plan, arguments: dict[str, Any]
) -> bool:
    storage = out.untyped_storage().data_ptr()
    return (
        (out.shape, out.dtype, out.device) == (shape, dtype, plan.place)
        and out.is_contiguous()
        and out.data_ptr() % _ALIGNMENT == 0
        and all(
            x.untyped_storage().data_ptr() != storage
            for x in arguments.values()
            if isinstance(x, Tensor)
        )
    )
