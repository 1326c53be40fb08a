"""Running `quark.functional` on torch's tensors, allocator and stream."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from quark import _native
from quark.errors import InputError
from quark.runtime.device import Device
from quark.runtime.dtypes import dtype_name
from quark.runtime.tensor import QuarkTensor
from quark.torch._no_gradient import refuse_gradients, refusing_gradients

TYPES = {
    "f32": torch.float32,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "e4m3": torch.float8_e4m3fn,
    "i32": torch.int32,
    "i8": torch.int8,
    "u8": torch.uint8,
}


class _Visit(Device):
    """A device for one call. It holds the memory that the call makes, until the call is queued."""

    def __init__(self, place: torch.device) -> None:
        if place.type not in ("cpu", "cuda"):
            raise InputError(f"tensors must be on the CPU or a CUDA device, but got {place}")
        shared = Device.named(place)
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

    def submit(
        self, name: str, operands: dict[str, object], outputs: Sequence[_native.Tensor]
    ) -> None:
        stream = (
            torch.cuda.current_stream(self.place).cuda_stream if self.place.type == "cuda" else 0
        )
        self.dispatcher.run_on(_native.ops[name](**operands), stream, self.empty)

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


def call(function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    """The first argument, or its first item, is a tensor on the device to run on."""
    key, first = next(iter(arguments.items()))
    if not isinstance(first, torch.Tensor) and not first:
        raise InputError(f"'{key}' must have a tensor")
    visit = _Visit((first if isinstance(first, torch.Tensor) else first[0]).device)
    return visit.to_torch(
        function(**{key: visit.to_quark(key, value) for key, value in arguments.items()})
    )


def op(
    function: Callable[..., Any], mutates: Sequence[str] = ()
) -> Callable[[Callable[..., Any]], Any]:
    """Registers `function` under the name and signature of its fake, which it decorates."""

    def register(fake: Callable[..., Any]) -> Any:
        signature = inspect.signature(fake)
        name = fake.__name__

        def refuse_tangents() -> None:
            # torch would take a custom op's tangents for zeros.
            if forward_ad._current_level >= 0:
                raise InputError(f"{name} has no forward-mode derivative")

        def run(*args: Any, **kwargs: Any) -> Any:
            refuse_tangents()
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            return call(function, bound.arguments)

        def trace(*args: Any, **kwargs: Any) -> Any:
            refuse_tangents()
            return fake(*args, **kwargs)

        schema = torch.library.infer_schema(fake, mutates_args=mutates)
        registered = torch.library.custom_op(
            f"quark::{'_' if mutates else ''}{name}",
            functools.wraps(fake)(run),
            mutates_args=mutates,
            schema=schema,
        )
        registered.register_fake(trace)
        registered.__doc__ = function.__doc__
        if not mutates:
            refuse_gradients(registered, name)
            return registered
        # A custom op that writes its operands cannot take part in autograd, so a composite does.
        guarded = refusing_gradients(registered, fake, mutates)
        torch.library.define(f"quark::{name}", schema)
        torch.library.impl(f"quark::{name}", "CompositeImplicitAutograd", guarded)
        return guarded

    return register
