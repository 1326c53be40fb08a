"""Every check and timing that needs a GPU.

    python3 bench/gpu_suite.py                  # all stages
    python3 bench/gpu_suite.py goldens speed    # some

It needs the programs that `make test` builds. The sanitizer stage needs compute-sanitizer, and the
baseline stage PyTorch. It exits with 1 if a check fails, or a step is slower than the baseline's.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import IO

ROOT = Path(__file__).resolve().parents[1]
GOLDEN = ROOT / "tests" / "golden"
PRESETS = ("720p", "360p")
TARGETS = {"native": [], "sm_80": ["--target", "sm_80"]}
SANITIZER_TOOLS = ("memcheck", "racecheck", "synccheck", "initcheck")
CHECKS_AT_ONCE = 6

Command = list[str | Path]


@dataclass(frozen=True)
class Result:
    passed: bool
    output: str

    def json_lines(self) -> list[dict[str, float | str]]:
        return [json.loads(line) for line in self.output.splitlines() if line.startswith("{")]


def run_whole(command: Command, log: IO[str], timeout: float) -> int:
    """At the timeout its children die too, or they would share the GPU with what is timed next."""
    with subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True) as process:
        try:
            return process.wait(timeout)
        except BaseException:
            os.killpg(process.pid, signal.SIGKILL)
            raise


class Suite:
    def __init__(self, programs: Path, logs: Path, timeout: float) -> None:
        self.programs, self.logs, self.timeout = programs, logs, timeout
        self.quark = programs / "quark"
        self.failures: list[str] = []
        self.step_ms: dict[str, float] = {}

    def run(self, name: str, command: Command) -> Result:
        start = time.monotonic()
        with tempfile.TemporaryFile("w+") as log:
            try:
                passed, problem = run_whole(command, log, self.timeout) == 0, ""
            except (OSError, subprocess.TimeoutExpired) as error:
                passed, problem = False, f"{error}\n"
            log.seek(0)
            output = log.read() + problem
        with self.logs.open("a") as logs:
            logs.write(f"## {name}\n{output}\n")
        shown = output.strip().splitlines()[-1 if passed else -12 :]
        seconds = time.monotonic() - start
        print(f"{'ok  ' if passed else 'FAIL'} {name} ({seconds:.1f} s):", "\n     ".join(shown))
        if not passed:
            self.failures.append(name)
        return Result(passed, output)

    def run_together(self, commands: dict[str, Command]) -> None:
        with ThreadPoolExecutor(CHECKS_AT_ONCE) as pool:
            list(pool.map(self.run, commands, commands.values()))

    def tests(self) -> None:
        """The GPU tests, but for the golden cases."""
        only = ["--gtest_brief=1", "--gtest_filter=*cuda*:-*Golden*"]
        programs = ("runtime_tests", "ops_tests", "engine_tests")
        self.run_together({name: [self.programs / name, *only] for name in programs})

    def goldens(self) -> None:
        cases = sorted(path for path in GOLDEN.iterdir() if path.is_dir() and not is_moe(path))
        self.run_together(
            {
                f"{case.name} {target}": [self.quark, "check", case, "--device", "cuda", *flags]
                for case in cases
                for target, flags in TARGETS.items()
            }
        )

    def sanitizer(self) -> None:
        check: Command = [self.quark, "check", GOLDEN / "tiny", "--device", "cuda"]
        sanitize = ["compute-sanitizer", "--error-exitcode", "1", "--tool"]
        self.run_together(
            {
                f"{tool} {target}": [*sanitize, tool, *check, *flags]
                for tool in SANITIZER_TOOLS
                for target, flags in TARGETS.items()
            }
        )

    def generate(self) -> None:
        demo = ROOT / "models" / "demo"
        generate: Command = [self.quark, "generate", "--device", "cuda"]
        generate += ["--controls", demo / "tour.json"]
        with tempfile.TemporaryDirectory() as name:
            scratch = Path(name)
            self.run("generate demo", [*generate, "-o", scratch / "demo.y4m"])
            model, config = scratch / "720p", GOLDEN / "full-720p" / "config.yaml"
            self.run("synth", [self.quark, "synth", "--config", config, "--seed", "1", "-o", model])
            start: Command = ["--model", model, "--image", demo / "seed.png", "--steps", "20"]
            self.run("generate 720p", [*generate, *start, "-o", scratch / "720p.y4m"])

    def speed(self) -> None:
        for preset in PRESETS:
            for target, flags in TARGETS.items():
                bench: Command = [self.quark, "bench", "--device", "cuda", "--json", *flags]
                rows = self.run(f"bench {preset} {target}", [*bench, "--preset", preset])
                if rows.passed and target == "native":
                    self.step_ms[preset] = float(rows.json_lines()[0]["step_ms"])

    def kernels(self) -> None:
        self.run("kernels", [self.programs / "kernel_bench", "--device", "cuda"])

    def baseline(self) -> None:
        if not self.step_ms:
            self.speed()
        script = ROOT / "bench" / "baseline.py"
        for row in self.run("baseline", [sys.executable, script, "--quant", "bf16"]).json_lines():
            preset, theirs = str(row["preset"]), float(row["dit_ms"]) + float(row["vae_ms"])
            ours = self.step_ms.get(preset, float("inf"))
            print(f"{preset}: quark {ours:.2f} ms, PyTorch {theirs:.2f} ms, {theirs / ours:.2f}x")
            if ours > theirs:
                self.failures.append(f"{preset} against the baseline")


STAGES: dict[str, Callable[[Suite], None]] = {
    stage.__name__: stage
    for stage in (
        Suite.tests,
        Suite.goldens,
        Suite.sanitizer,
        Suite.generate,
        Suite.speed,
        Suite.kernels,
        Suite.baseline,
    )
}


def is_moe(case: Path) -> bool:
    config = case / "config.yaml"
    return config.exists() and re.search(r"^moe: *true", config.read_text(), re.M) is not None


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("stages", nargs="*", metavar="STAGE", help=", ".join(STAGES))
    parser.add_argument("--programs", type=Path, default=ROOT / "build" / "bin")
    parser.add_argument("--log", type=Path, default=ROOT / "build" / "gpu_suite.log")
    parser.add_argument("--timeout", type=float, default=300, help="seconds for each command")
    args = parser.parse_args()
    if unknown := set(args.stages) - set(STAGES):
        parser.error(f"no such stage: {', '.join(sorted(unknown))}")

    args.log.parent.mkdir(parents=True, exist_ok=True)
    args.log.write_text("")
    suite = Suite(args.programs, args.log, args.timeout)
    # Without a GPU the tests would skip, and so pass.
    if not re.search(r"^cuda:\d", suite.run("info", [suite.quark, "info"]).output, re.M):
        print(f"There is no usable GPU; {args.log} says why.")
        return 1
    for name, stage in STAGES.items():
        if not args.stages or name in args.stages:
            stage(suite)
    print(f"Failed: {', '.join(suite.failures)}" if suite.failures else "All passed")
    return 1 if suite.failures else 0


if __name__ == "__main__":
    sys.exit(main())
