"""Fitting tensors to the ops that take any float type and strided rows, mostly without copies."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import overload

from quark.functional._call import ALIGNMENT, Call
from quark.runtime.dtypes import SIZES
from quark.runtime.tensor import QuarkTensor

Scale = QuarkTensor | float
"""A number is uploaded by each call, so a graph or a fast loop wants a tensor."""


def as_rows(tensor: QuarkTensor) -> QuarkTensor:
    return tensor.reshape(math.prod(tensor.shape[:-1]), tensor.shape[-1])


def has_dense_rows(tensor: QuarkTensor, aligned: bool) -> bool:
    steps = [stride for extent, stride in zip(tensor.shape[:-1], tensor.strides) if extent > 1]
    starts = [tensor.data_ptr(), *(step * SIZES[tensor.dtype] for step in steps)]
    return (tensor.shape[-1] <= 1 or tensor.strides[-1] == 1) and not (
        aligned and any(start % ALIGNMENT for start in starts)
    )


def _merges_to_rows(tensor: QuarkTensor) -> bool:
    axes = [axis for axis in zip(tensor.shape[:-1], tensor.strides) if axis[0] > 1]
    return all(outer == extent * stride for (_, outer), (extent, stride) in zip(axes, axes[1:]))


class RowCall(Call):
    """Leading axes count as rows. With `aligned`, those must start at multiples of 16 bytes."""

    def __init__(self, name: str, aligned: bool = False, **tensors: object) -> None:
        super().__init__(name, **{key: (tensor, None) for key, tensor in tensors.items()})
        self.aligned = aligned
        self.check(self.first.ndim > 0, f"'{next(iter(tensors))}' must have an axis")

    def axes(self, key: str, tensor: QuarkTensor, *counts: int) -> None:
        wanted = " or ".join(map(str, counts))
        self.check(tensor.ndim in counts, f"'{key}' must have {wanted} axes, but is {tensor}")

    def dense(self, tensor: QuarkTensor) -> QuarkTensor:
        self.inputs.append(tensor if has_dense_rows(tensor, self.aligned) else tensor.clone())
        return self.inputs[-1]

    @overload
    def rows(self, tensor: QuarkTensor) -> QuarkTensor: ...
    @overload
    def rows(self, tensor: None) -> None: ...
    def rows(self, tensor: QuarkTensor | None) -> QuarkTensor | None:
        return (
            None if tensor is None else self.dense(as_rows(tensor if tensor.ndim else tensor[None]))
        )

    def matching(
        self, key: str, tensor: QuarkTensor | None, shape: Sequence[int] | None = None
    ) -> QuarkTensor | None:
        """The rows of a tensor that must have that shape, by default the first one's."""
        shape = tuple(self.first.shape if shape is None else shape)
        if tensor is not None:
            self.check(tensor.shape == shape, f"'{key}' must be {list(shape)}, but is {tensor}")
        return self.rows(tensor)

    @overload
    def groups(self, tensor: QuarkTensor) -> QuarkTensor: ...
    @overload
    def groups(self, tensor: None) -> None: ...
    def groups(self, tensor: QuarkTensor | None) -> QuarkTensor | None:
        """[G, N]. Unless the first tensor is a matrix, this one broadcasts against it."""
        if tensor is None or max(tensor.ndim, self.first.ndim) <= 2:
            return self.rows(tensor)
        axes = zip(tensor.shape[-2::-1], self.first.shape[-2::-1])
        fits = tensor.ndim <= self.first.ndim and all(own in (1, other) for own, other in axes)
        self.check(fits, f"cannot broadcast {tensor} to {self.first}")
        varying = max((axis + 1 for axis, n in enumerate(tensor.shape[:-1]) if n != 1), default=0)
        outer = self.first.shape[: self.first.ndim - tensor.ndim + varying] if varying else ()
        return self.rows(tensor.broadcast_to((*outer, *tensor.shape[varying:])))

    def scales(self, key: str, given: Scale | None, *shapes: Sequence[int]) -> QuarkTensor | None:
        """As f32 with one axis: one number, or else it has one of those shapes."""
        if given is None:
            return None
        if not isinstance(given, QuarkTensor):
            given = QuarkTensor.from_numpy(float(given), device=self.first.device)
        allowed = "".join(f" or {list(shape)}" for shape in shapes)
        self.check(
            given.size == 1 or given.shape in map(tuple, shapes),
            f"'{key}' must be one number{allowed}, but is {given}",
        )
        return self.dense(given.astype("f32").reshape(given.size))

    def row_scales(self, key: str, given: Scale | None) -> QuarkTensor | None:
        rows = self.first.shape[:-1]
        return self.scales(key, given, rows, (*rows, 1))

    def out_type(self, out_dtype: object, out_scale: Scale | None) -> object:
        if out_dtype is not None or out_scale is not None:
            return out_dtype or "e4m3"
        return "bf16" if self.first.dtype == "e4m3" else self.first.dtype

    def written(
        self, tensor: QuarkTensor, in_place: Sequence[QuarkTensor | None] = ()
    ) -> QuarkTensor:
        """Its rows. Ask after the inputs. It may be the very same as those `in_place`."""

        def is_in_the_way(other: QuarkTensor) -> bool:
            allowed = any(other is each for each in in_place)
            return tensor._overlaps(other) and not (allowed and as_rows(tensor)._is_same(other))

        fits = has_dense_rows(tensor, self.aligned) and _merges_to_rows(tensor)
        staged = (
            tensor
            if fits and not any(map(is_in_the_way, self.inputs))
            else tensor._like(tensor.dtype)
        )
        self.outputs.append((tensor, staged))
        return as_rows(staged)

    def new(self, shape: Sequence[int], dtype: object) -> QuarkTensor:
        """A contiguous result."""
        tensor = self.result(shape, dtype)
        self.outputs.append((tensor, tensor))
        return tensor
