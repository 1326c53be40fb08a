"""Runs clang-tidy on every core, skipping each file that passed before with the same inputs."""

from __future__ import annotations

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

# 22 takes half as long, since it does not walk the system's headers. Ubuntu 24.04 lacks it.
CLANG_TIDY = shutil.which("clang-tidy-22") or "clang-tidy-19"
ROOT = Path(__file__).resolve().parents[1]
PASSES = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "quark-tidy"


@dataclass(frozen=True)
class Unit:
    source: Path
    directory: Path
    command: tuple[str, ...]  # Without its output.


def read_units(build: Path) -> list[Unit]:
    units = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source, words = Path(entry["file"]), shlex.split(entry["command"])
        output = words.index("-o")
        del words[output : output + 2]
        # Fetched libraries and nanobind are compiled too, but are not ours.
        if source.is_relative_to(ROOT) and not any(
            source.is_relative_to(folder) for folder in (build, ROOT / ".venv")
        ):
            units[source] = Unit(source, Path(entry["directory"]), tuple(words))
    return list(units.values())


@functools.cache
def file_digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


def fingerprint(unit: Unit, version: bytes) -> str:
    """A hash of all that the verdict depends on. It is the same in every checkout."""
    rule = subprocess.check_output([*unit.command, "-M"], cwd=unit.directory, text=True)
    names = re.findall(r"(?:\\ |[^\s\\])+", rule)[1:]
    inputs = [unit.directory / name.replace("\\ ", " ") for name in names]
    configs = [path for folder in unit.source.parents if (path := folder / ".clang-tidy").exists()]
    command = " ".join(unit.command).replace(str(ROOT), "").encode()
    parts = [version, command, *map(file_digest, configs + inputs)]
    return hashlib.sha256(b"\0".join(parts)).hexdigest()


def passes(unit: Unit, build: Path, version: bytes) -> bool:
    try:
        stamp = PASSES / fingerprint(unit, version)
    except subprocess.CalledProcessError:
        return False  # The compiler has said why.
    if stamp.exists():
        return True
    # clang's warnings differ from those of the compiler that builds the code.
    command = [CLANG_TIDY, "--quiet", "--extra-arg=-Wno-error", f"-p={build}", str(unit.source)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout or result.stderr, end="", flush=True)
        return False
    stamp.touch()
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, default=[ROOT], help="files or folders")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="a configured build")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    args = parser.parse_args()

    build = args.build.resolve()
    units = [
        unit
        for unit in read_units(build)
        if any(unit.source.is_relative_to(path.resolve()) for path in args.paths)
    ]
    if not units:
        parser.error("the build compiles no file there")
    version = subprocess.check_output([CLANG_TIDY, "--version"])
    PASSES.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(args.jobs) as pool:
        verdicts = list(pool.map(lambda unit: passes(unit, build, version), units))
    print(f"{sum(verdicts)} of {len(units)} files are clean")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
