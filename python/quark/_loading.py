"""Loading a model, with progress, in a way that Ctrl-C stops."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from typing import TypeVar

from quark._worker import Worker

Progress = Callable[[str, int, int], None]
"""Told `(task, done, total)`. Calls never overlap, but may come from any thread."""

T = TypeVar("T")


def show_progress(task: str, done: int, total: int) -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        line = f"{task} {100 * done // total}%" if done < total else ""
        print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)


def interruptibly(load: Callable[[Progress], T], progress: Progress | None) -> T:
    """Python sees signals only in its main thread, and only while that runs no native code."""
    stopped = threading.Event()

    def tell(task: str, done: int, total: int) -> None:
        if stopped.is_set():
            raise KeyboardInterrupt
        (progress or show_progress)(task, done, total)

    worker = Worker(threaded=True)
    try:
        return worker.call(load, tell)
    finally:
        stopped.set()
        worker.finish()
