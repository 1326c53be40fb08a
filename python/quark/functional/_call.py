"""Fitting a caller's tensors to what an op takes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, cast, overload

from quark import _native
from quark.errors import InputError
from quark.runtime.dtypes import FLOATS, dtype_name
from quark.runtime.tensor import QuarkTensor

Activation = Literal["relu", "silu", "gelu", "exact_gelu", "sigmoid", "tanh", "soft_clamp"] | None
"""gelu is the tanh form, and soft_clamp is 3 tanh(x / 3)."""
Indices = Sequence[int] | QuarkTensor
"""A list is checked. An i32 tensor can change between replays of a graph."""

ALIGNMENT = 16


def _is_ready(tensor: QuarkTensor) -> bool:
    return tensor.is_contiguous() and tensor.data_ptr() % ALIGNMENT == 0


class Call:
    """One call of an op. An output that does not fit is staged, and copied back after the run."""

    def __init__(self, name: str, **tensors: tuple[object, int | None]) -> None:
        """Each is a tensor or None, with the number of axes that it needs. The first is there."""
        self.name = name
        self.first = cast(QuarkTensor, next(iter(tensors.values()))[0])
        for key, (tensor, axes) in tensors.items():
            if tensor is None and tensor is not self.first:
                continue
            if not isinstance(tensor, QuarkTensor):
                raise TypeError(
                    f"{name}: '{key}' must be a QuarkTensor, but is a {type(tensor).__name__}: "
                    "use QuarkTensor.from_numpy or from_dlpack"
                )
            self.check(
                tensor.device == self.first.device,
                f"'{key}' is on {tensor.device}, not on {self.first.device}",
            )
            self.check(
                axes in (None, tensor.ndim), f"'{key}' must have {axes} axes, but is {tensor}"
            )
        self.inputs: list[QuarkTensor] = []
        self.outputs: list[tuple[QuarkTensor, QuarkTensor]] = []

    def check(self, holds: bool, message: str) -> None:
        if not holds:
            raise InputError(f"{self.name}: {message}")

    def activation(self, name: Activation) -> _native.Activation:
        known = _native.Activation.__members__
        self.check(name is None or name in known, f"there is no activation {name!r}")
        return known[name or "none"]

    def working_type(self, dtype: str) -> str:
        """The CPU computes on f32 alone."""
        return "f32" if self.first.device == "cpu" and dtype in (*FLOATS, "i8") else dtype

    @overload
    def input(self, tensor: QuarkTensor, dtype: str | None = None) -> QuarkTensor: ...
    @overload
    def input(self, tensor: None, dtype: str | None = None) -> None: ...
    def input(self, tensor: QuarkTensor | None, dtype: str | None = None) -> QuarkTensor | None:
        if tensor is None:
            return None
        tensor = tensor.astype(self.working_type(dtype or tensor.dtype))
        self.inputs.append(tensor if _is_ready(tensor) else tensor.clone())
        return self.inputs[-1]

    def table(self, tensor: QuarkTensor | None) -> QuarkTensor | None:
        """f32 [G, N], from that or from [N]."""
        if tensor is None:
            return None
        return self.input(tensor[None] if tensor.ndim == 1 else tensor, "f32")

    def result(
        self, shape: Sequence[int], dtype: object, out: QuarkTensor | None = None
    ) -> QuarkTensor:
        """What the op will return."""
        if out is None:
            return self.first._like(dtype, shape)
        self.check(out.shape == tuple(shape), f"'out' must be {list(shape)}, but is {out}")
        return out

    def output(
        self, tensor: QuarkTensor, keep: bool = False, dtype: str | None = None
    ) -> QuarkTensor:
        """Ask after the inputs. With `keep`, the op writes only some of it."""
        working = self.working_type(dtype_name(dtype or tensor.dtype))
        staged = tensor
        if (
            working != tensor.dtype
            or not _is_ready(tensor)
            or any(map(tensor._overlaps, self.inputs))
        ):
            staged = tensor._like(working)
            if keep:
                staged.copy_(tensor)
        self.outputs.append((tensor, staged))
        return staged

    def indices(self, key: str, given: Indices, limit: int) -> QuarkTensor:
        if isinstance(given, QuarkTensor):
            return given
        self.check(
            all(0 <= index < limit for index in given),
            f"'{key}' must lie below {limit}, but is {given}",
        )
        table = QuarkTensor.from_numpy(given, device=self.first.device)
        return table if len(given) else table.astype("i32")

    def run(self, op: str, **operands: object) -> None:
        self.first._run(op, [staged for _, staged in self.outputs], **operands)
        for tensor, staged in self.outputs:
            if staged is not tensor:
                tensor.copy_(staged)
