"""Each device has one stream. Ops run on it in order, unless a graph is capturing them."""

from __future__ import annotations

import functools
import os
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from quark import _native
from quark.errors import InputError

# These fetch their weights while the kernel before still runs.
_READ_EARLY = ("conv", "qkv")

_capturing: ContextVar[Graph | None] = ContextVar("capturing", default=None)
tracing = ContextVar("tracing", default=False)
"""Whether this thread is running the Python of a kernel."""
_tuned: ContextVar[set[tuple[str, str]] | None] = ContextVar("tuned", default=None)


class Device:
    _opened: dict[str, Device] = {}
    _opening = threading.Lock()
    tunings = 0
    """It changes whenever an op may have got another kernel."""

    def __init__(self, name: str) -> None:
        self.runtime = _native.Runtime(name)
        self.dispatcher = _native.Dispatcher(self.runtime)
        self.id = self.runtime.device()

    @classmethod
    def named(cls, device: object) -> Device:
        refuse_while_tracing()
        name = device_id(device)
        with cls._opening:
            if name not in cls._opened:
                cls._opened[name] = cls(name)
            return cls._opened[name]

    def empty(self, dtype: str, shape: Sequence[int]) -> _native.Tensor:
        return self.runtime.empty(dtype, shape)

    def number(self, value: float) -> _native.Tensor:
        """An f32 tensor of one element."""
        tensor = self.empty("f32", [1])
        self.runtime.upload(tensor, np.array([value], np.float32))
        return tensor

    def submit(
        self, name: str, operands: dict[str, object], outputs: Sequence[_native.Tensor]
    ) -> None:
        self.run(_native.ops[name](**operands), outputs, name in _READ_EARLY)

    def run(
        self, op: _native.Op, outputs: Sequence[_native.Tensor], reads_early: bool = False
    ) -> None:
        refuse_while_tracing()
        if (graph := _capturing.get()) is not None:
            self.dispatcher.record(op, graph._recording_on(self), reads_early)
            return
        self.tune(op, outputs)
        self.dispatcher.run(op)

    def tune(self, op: _native.Op, outputs: Sequence[_native.Tensor]) -> None:
        """If `max_autotune` asks for that, and has not seen its problem yet."""
        tuned = _tuned.get()
        if tuned is not None and self.id != "cpu":
            problem = self.dispatcher.problem_of(op)
            if problem and (self.id, problem) not in tuned:
                self.dispatcher.tune(op, outputs)
                Device.tunings += 1
                tuned.add((self.id, problem))


if sys.platform != "win32":
    # A thread that holds the lock does not come along.
    os.register_at_fork(after_in_child=lambda: setattr(Device, "_opening", threading.Lock()))


@functools.cache
def _default_device() -> str:
    return _native.Runtime("auto").device()


def device_id(device: object) -> str:
    """For a name, a GPU's number or a torch device. None is the first usable GPU, or the CPU."""
    name = f"cuda:{device}" if isinstance(device, int) else str(device)
    if device is None or name == "auto":
        return _default_device()
    if name != "cuda":
        return name
    torch = sys.modules.get("torch")
    return f"cuda:{torch.cuda.current_device() if torch and torch.cuda.is_initialized() else 0}"


def refuse_while_tracing() -> None:
    if tracing.get():
        raise InputError("a kernel cannot make, read or compute with a QuarkTensor: pass it in")


def refuse_while_capturing(what: str) -> None:
    refuse_while_tracing()
    if _capturing.get() is not None:
        raise InputError(f"cannot {what} while capturing a graph: its ops have not run yet")


def synchronize(device: object = None) -> None:
    """Waits for the device's ops."""
    refuse_while_capturing("synchronize")
    Device.named(device).runtime.synchronize()


class Graph:
    """Ops that run again with one launch, on the same memory. It keeps their tensors alive."""

    def __init__(self) -> None:
        self._recorded: tuple[Device, _native.Recording] | None = None
        self._graph: _native.Graph | None = None
        self._is_whole = False

    def replay(self) -> None:
        refuse_while_capturing("replay a graph")
        if not self._is_whole:
            raise InputError("this graph's capture did not finish")
        if self._recorded and self._graph:
            self._recorded[0].dispatcher.replay(self._graph)

    def _recording_on(self, device: Device) -> _native.Recording:
        self._recorded = self._recorded or (device, device.dispatcher.start_recording())
        if (own := self._recorded[0]) is not device:
            raise InputError(f"a graph runs on one device, but got {own.id} and {device.id}")
        return self._recorded[1]

    def _finish(self) -> None:
        if self._recorded:
            device, recording = self._recorded
            self._graph = device.dispatcher.instantiate(recording)
        self._is_whole = True


@contextmanager
def capture_graph() -> Iterator[Graph]:
    """Records this thread's ops in place of running them.

    >>> with quark.capture_graph() as graph:
    ...     y = qf.gemm(x, weight)
    >>> x[...] = new_values
    >>> graph.replay()  # y now has the result.
    """
    refuse_while_capturing("capture another")
    graph = Graph()
    token = _capturing.set(graph)
    try:
        yield graph
    finally:
        _capturing.reset(token)
    graph._finish()


@contextmanager
def max_autotune() -> Iterator[None]:
    """Searches for the fastest kernel for each new shape of op, and for each model that is loaded.

    The winners are kept on disk, and later calls and processes use them without this.
    """
    token = _tuned.set(set())
    try:
        yield
    finally:
        _tuned.reset(token)


def is_tuning() -> bool:
    return _tuned.get() is not None
