"""Running calls one at a time, in the order in which they are made."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from quark import _native

T = TypeVar("T")


class Worker:
    """With a thread of its own, calls return at once, and waiting for one leaves Ctrl-C quick."""

    def __init__(self, threaded: bool) -> None:
        self._thread = ThreadPoolExecutor(1, "quark") if threaded else None
        self._turn = threading.Lock()
        self._process = os.getpid()

    def is_inherited(self) -> bool:
        """Its thread, and any that holds a lock, is missing in a forked process."""
        return os.getpid() != self._process

    def require_own(self) -> None:
        if self.is_inherited():
            _native.refuse_inherited_model()

    def submit(self, call: Callable[..., T], *arguments: object) -> Future[T]:
        self.require_own()
        if self._thread:
            try:
                return self._thread.submit(call, *arguments)
            except RuntimeError:  # Pools close when the main thread returns, while others go on.
                self.finish()
        done: Future[T] = Future()
        with self._turn:
            done.set_result(call(*arguments))
        return done

    def call(self, call: Callable[..., T], *arguments: object) -> T:
        return self.submit(call, *arguments).result()

    def finish(self) -> None:
        """Waits for what was submitted. Later calls run in their callers' threads."""
        if self._thread:
            self._thread.shutdown()
