"""Running `quark.functional` on torch's tensors, allocator and stream."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch

from quark import _native
from quark.errors import InputError
from quark.runtime.device import Device, is_tuning
from quark.runtime.dtypes import dtype_name
from quark.runtime.tensor import QuarkTensor

TYPES = {
    "f32": torch.float32,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "e4m3": torch.float8_e4m3fn,
    "i32": torch.int32,
    "i8": torch.int8,
    "u8": torch.uint8,
}

is_simulated = ContextVar("is_simulated", default=False)


@contextmanager
def simulated() -> Iterator[None]:
    """Runs this thread's ops on CPU tensors as a GPU's kernels, in the simulator.

    So they refuse whatever a GPU would. It is slow, and for small tensors.
    """
    token = is_simulated.set(True)
    try:
        yield
    finally:
        is_simulated.reset(token)


def stream_of(place: torch.device) -> int:
    return torch._C._cuda_getCurrentRawStream(place.index) if place.type == "cuda" else 0


class Visit(Device):
    """A device for one call. It holds the memory that the call makes, until the call is queued."""

    def __init__(self, place: torch.device) -> None:
        if place.type not in ("cpu", "cuda"):
            raise InputError(f"tensors must be on the CPU or a CUDA device, but got {place}")
        shared = Device.named("sim" if place.type == "cpu" and is_simulated.get() else place)
        self.runtime, self.dispatcher, self.id = shared.runtime, shared.dispatcher, shared.id
        self.place = place
        self.made: list[torch.Tensor] = []

    def view(self, tensor: torch.Tensor) -> _native.Tensor:
        words = 2 if tensor.dtype == torch.int64 else 1
        if words == 2:
            # Kernels read the low words, where an index too large must not pass for a small one.
            tensor = tensor.clamp(-(2**31), 2**31 - 1)
            self.made.append(tensor)
        dtype = "i32" if words == 2 else dtype_name(tensor.dtype)
        strides = [stride * words for stride in tensor.stride()]
        return self.runtime.wrap(tensor.data_ptr(), dtype, tensor.shape, strides)

    def empty(self, dtype: str, shape: Sequence[int]) -> _native.Tensor:
        self.made.append(torch.empty(tuple(shape), dtype=TYPES[dtype], device=self.place))
        return self.view(self.made[-1])

    def number(self, value: float) -> _native.Tensor:
        self.made.append(torch.full([1], value, dtype=torch.float32, device=self.place))
        return self.view(self.made[-1])

    def run(
        self, op: _native.Op, outputs: Sequence[_native.Tensor], reads_early: bool = False
    ) -> None:
        if is_tuning():
            if self.place.type == "cuda":
                torch.cuda.synchronize(self.place)  # The tuner has a stream of its own.
            self.tune(op, outputs)
            self.runtime.synchronize()
        self.dispatcher.run_on(op, stream_of(self.place), self.empty)

    def to_quark(self, key: str, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return type(value)(self.to_quark(key, each) for each in value)
        if not isinstance(value, torch.Tensor):
            return value
        if value.device != self.place:
            raise InputError(f"'{key}' is on {value.device}, not on {self.place}")
        return QuarkTensor(self, self.view(value))

    def to_torch(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return (list if isinstance(value, list) else tuple)(map(self.to_torch, value))
        if value is None:
            return None
        if value.size == 0:
            return torch.empty(value.shape, dtype=TYPES[value.dtype], device=self.place)
        whole = next(each for each in self.made if each.data_ptr() == value.data_ptr())
        return whole if whole.shape == value.shape else whole.view(value.shape).detach()

    def call(self, function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
        return function(**{key: self.to_quark(key, value) for key, value in arguments.items()})


def place_of(arguments: dict[str, Any]) -> torch.device:
    """That of the first tensor, which may be in a list."""
    for value in arguments.values():
        for each in value if isinstance(value, list | tuple) else [value]:
            if isinstance(each, torch.Tensor):
                return each.device
    raise InputError(f"'{next(iter(arguments))}' must have a tensor")


def call(function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    visit = Visit(place_of(arguments))
    return visit.to_torch(visit.call(function, arguments))
