"""A list of jobs, spread over a cluster as Ray tasks."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

import ray

from quark._program import child_command
from quark.errors import Error, InputError
from quark.ray._cluster import share_of_cluster

BAD_INPUT = 2
RETRIES = 3
# More balance the load better, but each loads the model again.
PARTS_FOR_EACH_COPY = 4


def run_generate(arguments: Sequence[str], folder: Path) -> list[str]:
    """Returns the errors that trying again would not mend, and raises the others."""
    command = child_command("generate", *arguments)
    done = subprocess.run(command, cwd=folder, stderr=subprocess.PIPE, text=True, errors="replace")
    errors = [
        line.removeprefix("quark: error: ")
        for line in done.stderr.splitlines()
        if line.startswith("quark: error: ")
    ]
    if done.returncode not in (0, BAD_INPUT):
        raise Error(f"quark generate ended with status {done.returncode}: {done.stderr.strip()}")
    return errors


def generate(
    jobs: str | os.PathLike[str],
    options: Sequence[str] = (),
    *,
    device: str = "auto",
    parts: int | None = None,
) -> None:
    """Runs `quark generate --jobs`, with these other options, on every GPU of the cluster.

    Every node must see the files, and the working folder, at the same paths. A part whose worker
    dies is run again, and skips what it had finished. Jobs that fail raise `InputError` at the end.
    """
    share = share_of_cluster(device)
    parts = PARTS_FOR_EACH_COPY * share.copies if parts is None else parts
    if parts < 1:
        raise InputError(f"parts must be 1 or more, but is {parts}")
    task = ray.remote(run_generate).options(
        **share.resources, max_retries=RETRIES, retry_exceptions=[Error]
    )
    arguments = ["--jobs", os.fspath(jobs), "--device", share.device, *options]

    results = [
        task.remote([*arguments, f"--part={part}/{parts}"], Path.cwd())
        for part in range(1, parts + 1)
    ]
    ray.wait(results, num_returns=parts)  # One part's failure does not stop the others.
    ray.get(results)
    # This gathers the latents, and meets the bad jobs again.
    if errors := ray.get(task.remote(arguments, Path.cwd())):
        raise InputError("\n".join(errors))
