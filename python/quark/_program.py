"""The native program. Run as a script, this starts it so that it ends with its parent."""

from __future__ import annotations

import ctypes
import os
import signal
import sys
from pathlib import Path


def become_program(arguments: list[str]) -> None:
    program = os.environ.get("QUARK_PROGRAM") or Path(__file__).parent / "bin" / "quark"
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(program, ["quark", *arguments])


def child_command(*arguments: object) -> list[str]:
    """Runs the program until the thread that starts it ends, even if that is killed."""
    return [sys.executable, "-I", __file__, str(os.getpid()), *map(str, arguments)]


if __name__ == "__main__":
    PR_SET_PDEATHSIG = 1
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGTERM)
    if os.getppid() == int(sys.argv[1]):
        become_program(sys.argv[2:])
