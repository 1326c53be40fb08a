"""The native program. Run as a script, this starts it so that it ends with its parent."""

from __future__ import annotations

import ctypes
import os
import signal
import sys
import time
from pathlib import Path


def become_program(arguments: list[str]) -> None:
    program = os.environ.get("QUARK_PROGRAM") or Path(__file__).parent / "bin" / "quark"
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(program, ["quark", *arguments])


def child_command(*arguments: object) -> list[str]:
    """Runs the program until its starter ends or is killed: on Linux, the starting thread."""
    return [sys.executable, "-I", __file__, str(os.getpid()), *map(str, arguments)]


def end_with(parent: int) -> None:
    if sys.platform == "linux":
        set_death_signal = 1
        ctypes.CDLL(None).prctl(set_death_signal, signal.SIGTERM)
    else:
        watch_in_background(parent, os.getpid())


def watch_in_background(parent: int, program: int) -> None:
    if os.fork() != 0:
        return
    try:
        while os.getppid() == program:
            os.kill(parent, 0)
            time.sleep(0.2)
    except ProcessLookupError:
        os.kill(program, signal.SIGTERM)
    finally:
        os._exit(0)


if __name__ == "__main__":
    end_with(int(sys.argv[1]))
    if os.getppid() == int(sys.argv[1]):
        become_program(sys.argv[2:])
