"""Times the kernel library against PyTorch on one GPU, and prints Markdown tables.

Both run in CUDA graphs, on enough sets of operands that none stays in the cache. Several processes
compile PyTorch's side at once, but only one at a time uses the GPU.
"""

from __future__ import annotations

import argparse
import math
import multiprocessing
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from multiprocessing.synchronize import Lock
from typing import Any

import torch
from library_workloads import BARS, WORKLOADS, Operands
from torch._inductor.compile_fx import compile_fx

COLD_BYTES = 256 << 20
MOST_SETS = 48
SAMPLES = 9
REST_SECONDS = 0.1  # So that neither side runs at a clock that the other has lowered.
_gpu: Lock


@dataclass
class Result:
    index: int
    bytes: float
    ours: float  # Microseconds.
    peer: float | None = None
    difference: float | None = None


def microseconds(function: Callable[..., Any], sets: Sequence[Operands]) -> float:
    """For one call: the median over replays of a graph of them all."""
    function(*sets[0])
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = [function(*operands) for operands in sets]  # Kept, so that they are cold too.
    events = [torch.cuda.Event(enable_timing=True) for _ in range(SAMPLES + 1)]
    torch.cuda.synchronize()
    time.sleep(REST_SECONDS)
    graph.replay()
    for event in events:
        graph.replay()
        event.record()
    events[-1].synchronize()
    return (
        1000
        * statistics.median(a.elapsed_time(b) for a, b in zip(events, events[1:]))
        / len(results)
    )


def copy_bandwidth() -> float:
    """In GB/s of reads and writes: the better of the driver's copy and an elementwise kernel."""
    pair = tuple(torch.randn(1 << 28, device="cuda") for _ in range(2))
    copies = (torch.Tensor.copy_, lambda to, source: torch.neg(source, out=to))
    return 2e-3 * pair[0].nbytes / min(microseconds(copy, [pair] * 2) for copy in copies)


def compile_aside(graph: Any, inputs: Any) -> Any:
    """Inductor, without the GPU. It times its variants in their first run, when it has it again."""
    torch.cuda.synchronize()
    _gpu.release()
    try:
        return compile_fx(graph, inputs)
    finally:
        _gpu.acquire()


def difference(ours: Any, theirs: Any) -> float:
    if isinstance(ours, list | tuple):
        return max(map(difference, ours, theirs))
    a, b = (each.flatten()[-(1 << 22) :].float() for each in (ours, theirs))
    return float((a - b).norm() / b.norm())


def measure(index: int) -> Result:
    work = WORKLOADS[index]
    sets = work.make(min(MOST_SETS, math.ceil(COLD_BYTES / work.bytes) + (work.bytes < 2e9)))
    result = Result(index, work.bytes, math.nan)
    if work.peer:
        torch.compiler.reset()
        peer = (
            torch.compile(work.peer, backend=compile_aside, fullgraph=True, dynamic=False)
            if work.is_compiled
            else work.peer
        )
        result.difference = difference(work.ours(*sets[0]), peer(*sets[0]))
        result.peer = microseconds(peer, sets)
    result.ours = microseconds(work.ours, sets)
    return result


def take_turn(index: int) -> Result | str:
    name = f"{WORKLOADS[index].table}: {WORKLOADS[index].name}"
    with _gpu, torch.no_grad():
        try:
            result = measure(index)
        except Exception as error:
            return f"{name} failed: {error}"
        finally:
            torch.cuda.synchronize()
            torch.cuda.empty_cache()
    print(time.strftime("%X"), name, result, file=sys.stderr)
    return result


def start_worker(lock: Lock) -> None:
    global _gpu
    _gpu = lock
    torch._inductor.config.compile_threads = 1
    torch.compile(lambda x: x + 1, backend="eager")(
        torch.empty(1, device="cuda")
    )  # For its imports.


def print_table(results: list[Result], bandwidth: float) -> None:
    ratios = [row.peer / row.ours for row in results if row.peer]
    print("| Operation | µs | Of copy |" + " PyTorch, µs | Speed-up | Difference |" * bool(ratios))
    print("| --- |" + " ---: |" * (5 if ratios else 2))
    for row in results:
        share = row.bytes / row.ours / 1e3 / bandwidth
        peer = row.peer and f" {row.peer:.1f} | {row.peer / row.ours:.2f} | {row.difference:.0e} |"
        print(f"| {WORKLOADS[row.index].name} | {row.ours:.1f} | {share:.0%} |{peer or ''}")
    if ratios:
        print(f"\nThe speed-ups' geometric mean is {statistics.geometric_mean(ratios):.2f}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "filters", nargs="*", help="time the rows or tables whose names contain any"
    )
    parser.add_argument("--jobs", type=int, default=8, help="processes; each may hold 5 GB")
    options = parser.parse_args()
    chosen = [
        index
        for index, work in enumerate(WORKLOADS)
        if any(part in f"{work.table} {work.name}" for part in options.filters or [""])
    ]
    bandwidth = copy_bandwidth()
    torch.cuda.empty_cache()
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}.", end=" ")
    print(f"A copy moves {bandwidth:.0f} GB/s.")

    context = multiprocessing.get_context("spawn")
    failures: list[str] = []
    with context.Pool(options.jobs, start_worker, (context.Lock(),)) as pool:
        outcomes = zip(chosen, pool.imap(take_turn, chosen))
        for table, pairs in groupby(outcomes, lambda pair: WORKLOADS[pair[0]].table):
            own = [outcome for _, outcome in pairs]
            failures += [each for each in own if isinstance(each, str)]
            print(f"\n## {table}\n\nThe aim: {BARS[table]}.\n")
            print_table([each for each in own if isinstance(each, Result)], bandwidth)
    if failures:
        raise SystemExit("\n".join(failures))


if __name__ == "__main__":
    main()
