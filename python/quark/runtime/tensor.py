"""`QuarkTensor`: a strided view of memory on a device."""

from __future__ import annotations

import math
import numbers
import operator
import secrets
from collections.abc import Iterator, Mapping, Sequence
from types import EllipsisType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from quark import _native
from quark.errors import InputError
from quark.runtime.device import Device, refuse_while_capturing
from quark.runtime.dtypes import FLOATS, NUMPY, dtype_name

Index = int | slice | EllipsisType | None
DLPACK_CPU, DLPACK_CUDA = 1, 2
LEGACY_STREAM = 1


def _integers(given: tuple[int | Sequence[int], ...]) -> list[int]:
    """From `f(2, 3)` or `f((2, 3))`."""
    items: Any = given[0] if len(given) == 1 and isinstance(given[0], Sequence) else given
    return [operator.index(item) for item in items]


class QuarkTensor:
    """Its dtype is "f32", "f16", "bf16", "e4m3", "i32", "i8" or "u8". Views share memory.

    `device` is "cuda", "cuda:N", "metal", "cpu", "sim", or by default a GPU or else the CPU.
    """

    __array_priority__ = 100  # So that `numpy_scalar * tensor` comes here.

    def __init__(self, device: Device, view: _native.Tensor) -> None:
        """Not for callers, who have `empty`, `zeros`, `randn`, `from_numpy` and `from_dlpack`."""
        self._device, self._view = device, view

    @classmethod
    def empty(
        cls, *shape: int | Sequence[int], dtype: object = "f32", device: object = None
    ) -> QuarkTensor:
        opened = Device.named(device)
        return cls(opened, opened.runtime.empty(dtype_name(dtype), _integers(shape)))

    @classmethod
    def zeros(
        cls, *shape: int | Sequence[int], dtype: object = "f32", device: object = None
    ) -> QuarkTensor:
        return cls.empty(*shape, dtype=dtype, device=device).copy_(0)

    @classmethod
    def randn(
        cls,
        *shape: int | Sequence[int],
        dtype: object = "f32",
        device: object = None,
        seed: int | None = None,
    ) -> QuarkTensor:
        """Standard normal. A seed gives the same values on every device, but for rounding."""
        if dtype_name(dtype) not in FLOATS:
            raise InputError(f"randn needs a float dtype, but got {dtype!r}")
        out = cls.empty(*shape, device=device)
        out.reshape(1, out.size).fill_noise_([secrets.randbits(64) if seed is None else seed], [0])
        return out.astype(dtype)

    @classmethod
    def from_numpy(
        cls, array: ArrayLike, dtype: object = None, device: object = None
    ) -> QuarkTensor:
        """A copy. Without `dtype`, other floats become f32, and other integers i32."""
        values = np.asarray(array)
        if values.dtype.kind not in "biuf":
            raise InputError(f"a tensor holds real numbers, but got {values.dtype}")
        wanted = None if dtype is None else dtype_name(dtype)
        stored = next((name for name, own in NUMPY.items() if own == values.dtype), None)
        stored = stored or ("f32" if values.dtype.kind == "f" or wanted in FLOATS else "i32")
        converted = np.asarray(values, NUMPY[stored], order="C")
        if stored == "i32" and not np.array_equal(converted, values):
            raise InputError(f"these {values.dtype} values do not fit in i32")
        out = cls.empty(values.shape, dtype=stored, device=device)
        out._device.runtime.upload(out._view, converted.reshape(-1))
        return out.astype(wanted or stored)

    @classmethod
    def from_dlpack(cls, source: Any) -> QuarkTensor:
        """A view of another library's tensor. quark's ops come after its current stream's work."""
        if not hasattr(source, "__dlpack__"):
            raise InputError(f"{type(source).__name__} does not speak DLPack")
        if isinstance(source, QuarkTensor):
            return source
        kind, number = source.__dlpack_device__()
        if kind not in (DLPACK_CPU, DLPACK_CUDA):
            raise InputError(
                f"a tensor must be on the CPU or a CUDA device, not on DLPack's {kind}"
            )
        device = Device.named("cpu" if kind == DLPACK_CPU else number)
        capsule = source.__dlpack__(stream=device.runtime.stream() or None)
        return cls(device, device.runtime.borrow(capsule))

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._device.runtime.dlpack_device()

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """A view, whose `stream` waits for quark's ops so far."""
        refuse_while_capturing("share a tensor")
        if dl_device is not None and tuple(dl_device) != self.__dlpack_device__():
            raise BufferError(f"the tensor is on {self.device}: move it with `to` first")
        shared = self.clone() if copy else self
        if stream != -1:
            self._device.runtime.precede(stream or LEGACY_STREAM)
        return shared._view.capsule()

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._view.shape())

    @property
    def strides(self) -> tuple[int, ...]:
        """In elements."""
        return tuple(self._view.strides())

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dtype(self) -> str:
        return self._view.dtype()

    @property
    def device(self) -> str:
        return self._device.id

    def data_ptr(self) -> int:
        """The first element's address. Call `quark.synchronize` before reading through it."""
        return self._view.address()

    def is_contiguous(self) -> bool:
        return self._view.is_contiguous(0)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a tensor without axes has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[QuarkTensor]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        return f"QuarkTensor({self.dtype} {list(self.shape)} on {self.device})"

    def to_numpy(self) -> NDArray[Any]:
        """Waits for a copy. bf16 and e4m3, which numpy lacks, become float32."""
        refuse_while_capturing("read a tensor")
        dense = self.astype(self.dtype if self.dtype in NUMPY else "f32").contiguous()
        values = np.empty(self.shape, NUMPY[dense.dtype])
        self._device.runtime.download(values.reshape(-1), dense._view)
        return values

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("this is always a copy: numpy.from_dlpack gives a view")
        return np.asarray(self.to_numpy(), dtype)

    def to(self, device: object) -> QuarkTensor:
        if Device.named(device) is self._device:
            return self
        return QuarkTensor.from_numpy(self.to_numpy(), self.dtype, device)

    def astype(self, dtype: object) -> QuarkTensor:
        """Itself, if of that type. Integers are rounded towards zero; they and e4m3 saturate."""
        return self if dtype_name(dtype) == self.dtype else self._like(dtype).copy_(self)

    def clone(self) -> QuarkTensor:
        return self._like(self.dtype).copy_(self)

    def contiguous(self) -> QuarkTensor:
        return self if self.is_contiguous() else self.clone()

    def reshape(self, *shape: int | Sequence[int]) -> QuarkTensor:
        """A view if the strides allow one, and otherwise a copy. One extent may be -1."""
        extents = _integers(shape)
        if extents.count(-1) == 1 and (known := -math.prod(extents)) > 0 and self.size % known == 0:
            extents[extents.index(-1)] = self.size // known
        if math.prod(extents) != self.size or min(extents, default=0) < 0:
            raise InputError(f"cannot reshape {self} to {_integers(shape)}")
        try:
            return self._viewing(self._view.reshape(extents))
        except InputError:
            return self.clone().reshape(extents)

    def permute(self, *order: int | Sequence[int]) -> QuarkTensor:
        axes = [axis + self.ndim if axis < 0 else axis for axis in _integers(order)]
        return self._viewing(self._view.permute(axes))

    @property
    def T(self) -> QuarkTensor:
        return self.permute(range(self.ndim)[::-1])

    def broadcast_to(self, shape: Sequence[int]) -> QuarkTensor:
        new = len(shape) - self.ndim
        if new < 0 or any(own not in (1, wanted) for own, wanted in zip(self.shape, shape[new:])):
            raise InputError(f"cannot broadcast {self} to {list(shape)}")
        strides = [0 if extent == 1 else stride for extent, stride in zip(self.shape, self.strides)]
        return self._viewing(self._view.strided(shape, [0] * new + strides))

    def __getitem__(self, key: Index | tuple[Index, ...]) -> QuarkTensor:
        """A view, by integers, slices with positive steps, `...` and None."""
        keys = key if isinstance(key, tuple) else (key,)
        if not all(isinstance(each, Index | numbers.Integral) for each in keys):
            raise IndexError(f"a tensor's indices are integers, slices, ... and None, not {key!r}")
        skipped = self.ndim - sum(each is not None and each is not ... for each in keys)
        if skipped < 0 or keys.count(...) > 1:
            raise IndexError(f"too many indices for {self}")
        view, axis = self._view, 0
        for each in keys:
            shape, strides = view.shape(), view.strides()
            if isinstance(each, EllipsisType):
                axis += skipped
            elif each is None:
                shape.insert(axis, 1)
                strides.insert(axis, 0)
                view, axis = view.strided(shape, strides), axis + 1
            elif isinstance(each, slice):
                begin, end, step = each.indices(shape[axis])
                if step < 0:
                    raise IndexError(f"a slice's step must be positive, but is {step}")
                view, axis = view.slice(axis, begin, max(begin, end), step), axis + 1
            elif -shape[axis] <= each < shape[axis]:
                view = view.select(axis, int(each) % shape[axis])
            else:
                raise IndexError(f"index {each} is outside an axis of {shape[axis]} in {self}")
        return self._viewing(view)

    def __setitem__(self, key: Index | tuple[Index, ...], value: QuarkTensor | ArrayLike) -> None:
        self[key].copy_(value)

    def copy_(self, source: QuarkTensor | ArrayLike) -> QuarkTensor:
        """Sets every element from a tensor, an array or a number, which is broadcast."""
        if not isinstance(source, QuarkTensor):
            source = QuarkTensor.from_numpy(source, device=self.device)
        self._run(
            "copy", from_=self._apart(source.broadcast_to(self.shape)), to=self, _writes=[self]
        )
        return self

    def fill_noise_(self, seeds: Sequence[int], frames: Sequence[int]) -> QuarkTensor:
        """Sets each row of contiguous f32 to the noise of a world with that seed at that frame."""
        try:
            streams = np.array([*zip(seeds, frames, strict=True)], "<u8").reshape(-1, 2).view("<i4")
        except (OverflowError, TypeError, ValueError):
            raise InputError(
                f"noise needs a seed for each frame, from 0 to 2**64 - 1, but got {seeds}, {frames}"
            ) from None
        table = QuarkTensor.from_numpy(streams, device=self.device)
        self._run("noise", streams=table, out=self, _writes=[self])
        return self

    def __add__(self, other: QuarkTensor | float) -> QuarkTensor:
        return combine("add", self, other)

    def __sub__(self, other: QuarkTensor | float) -> QuarkTensor:
        return combine("subtract", self, other)

    def __mul__(self, other: QuarkTensor | float) -> QuarkTensor:
        return combine("multiply", self, other)

    def __truediv__(self, other: QuarkTensor | float) -> QuarkTensor:
        return combine("divide", self, other)

    def __radd__(self, other: float) -> QuarkTensor:
        return combine("add", other, self)

    def __rsub__(self, other: float) -> QuarkTensor:
        return combine("subtract", other, self)

    def __rmul__(self, other: float) -> QuarkTensor:
        return combine("multiply", other, self)

    def __rtruediv__(self, other: float) -> QuarkTensor:
        return combine("divide", other, self)

    def __iadd__(self, other: QuarkTensor | float) -> QuarkTensor:
        return combine("add", self, other, out=self)

    def __isub__(self, other: QuarkTensor | float) -> QuarkTensor:
        return combine("subtract", self, other, out=self)

    def __imul__(self, other: QuarkTensor | float) -> QuarkTensor:
        return combine("multiply", self, other, out=self)

    def __itruediv__(self, other: QuarkTensor | float) -> QuarkTensor:
        return combine("divide", self, other, out=self)

    def __neg__(self) -> QuarkTensor:
        return self * -1

    def _viewing(self, view: _native.Tensor) -> QuarkTensor:
        return QuarkTensor(self._device, view)

    def _like(self, dtype: object, shape: Sequence[int] | None = None) -> QuarkTensor:
        extents = self.shape if shape is None else shape
        return self._viewing(self._device.empty(dtype_name(dtype), extents))

    def _overlaps(self, other: QuarkTensor) -> bool:
        start, other_start = self.data_ptr(), other.data_ptr()
        return (
            start < other_start + other._view.span_bytes()
            and other_start < start + self._view.span_bytes()
        )

    def _apart(self, source: QuarkTensor) -> QuarkTensor:
        """`source`, or a copy if writing this one element by element could spoil it."""
        return source.clone() if self._overlaps(source) and not self._is_same(source) else source

    def _is_same(self, other: QuarkTensor) -> bool:
        return (
            len({(each.data_ptr(), each.dtype, each.shape, each.strides) for each in (self, other)})
            == 1
        )

    def _native_operands(self, name: str, operands: Mapping[str, object]) -> dict[str, object]:
        native = {key: value for key, value in operands.items() if value is not None}
        for key, value in native.items():
            if isinstance(value, QuarkTensor):
                if value._device is not self._device:
                    raise InputError(f"{name}: '{key}' is on {value.device}, not on {self.device}")
                native[key] = value._view
        return native

    def _require_writable(self, name: str) -> None:
        is_broadcast = any(n > 1 and stride == 0 for n, stride in zip(self.shape, self.strides))
        if is_broadcast and self.size:
            raise InputError(f"{name}: cannot write to {self}, which is broadcast")

    def _run(self, name: str, _writes: Sequence[QuarkTensor], **operands: object) -> None:
        """Submits an op on this tensor's device."""
        native = self._native_operands(name, operands)
        for out in _writes:
            out._require_writable(name)
        if any(out.size for out in _writes):
            self._device.submit(name, native, [out._view for out in _writes])


def combine(
    op: str, a: QuarkTensor | float, b: QuarkTensor | float, out: QuarkTensor | None = None
) -> QuarkTensor:
    """Broadcasts, and computes in f32. The result has the tensors' type, or f32 if they differ."""
    tensors = [each for each in (a, b) if isinstance(each, QuarkTensor)]
    if not tensors or not all(isinstance(each, QuarkTensor | numbers.Real) for each in (a, b)):
        kinds = f"{type(a).__name__} and {type(b).__name__}"
        raise TypeError(f"cannot {op} {kinds}: give a QuarkTensor, and another or a number")
    first = tensors[0]
    if any(each.dtype not in FLOATS for each in tensors):
        raise InputError(f"cannot {op} {a} and {b}: convert integers with `astype` first")
    try:
        shape = np.broadcast_shapes(*(each.shape for each in tensors))
    except ValueError:
        raise InputError(f"cannot {op} {a} and {b}: their shapes do not broadcast") from None
    if out is None:
        out = first._like(first.dtype if tensors[-1].dtype == first.dtype else "f32", shape)
    left, right = (
        each
        if isinstance(each, QuarkTensor)
        else QuarkTensor.from_numpy(float(each), None, first.device)
        for each in (a, b)
    )
    left, right = (out._apart(each.broadcast_to(out.shape)) for each in (left, right))
    first._run("combine", [out], a=left, op=_native.Operator[op], b=right, out=out)
    return out
