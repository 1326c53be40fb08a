"""Times cuBLAS and FlashAttention-2, through PyTorch, at the shapes of a 720p layer in bf16.

It prints a line of JSON for each, named as `kernel_bench` names the case. As there, the weights and
the keys come from memory and not from the cache. The products have no epilogue, where quark's do.
"""

from __future__ import annotations

import json
import statistics
from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

TOKENS, HEADS, KEY_HEADS, HEAD_SIZE, FRAMES = 512, 32, 16, 64, 16
LAYERS = 24
PRODUCTS = {
    "qkv/layer_720p": (4096, 2048),
    "gemm/out_720p": (2048, 2048),
    "gemm/fc1_720p": (8192, 2048),
    "gemm/fc2_720p": (2048, 8192),
}


def random(*shape: int) -> torch.Tensor:
    return torch.randn(shape, device="cuda", dtype=torch.bfloat16)


def microseconds(calls: Sequence[Callable[[], object]]) -> float:
    """For one call, as the median over replays of a graph of them all."""
    calls[0]()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for call in calls:
            call()
    times = []
    for _ in range(30):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        graph.replay()  # So that the timed one is queued before it can start.
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        times.append(1000 * float(start.elapsed_time(end)) / len(calls))
    return statistics.median(times)


def time_product(columns: int, depth: int) -> float:
    rows = random(TOKENS, depth)
    weights = (random(columns, depth) * depth**-0.5 for _ in range(LAYERS))
    return microseconds([partial(functional.linear, rows, weight) for weight in weights])


def time_attention() -> float:
    """The faster of two forms: with grouped heads, and with each group's queries stacked."""
    shape = (1, KEY_HEADS, FRAMES * TOKENS, HEAD_SIZE)
    caches = [(random(*shape), random(*shape)) for _ in range(LAYERS)]
    queries = random(1, HEADS, TOKENS, HEAD_SIZE)
    attend = partial(functional.scaled_dot_product_attention, enable_gqa=True)
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
        return min(
            microseconds([partial(attend, form, *cache) for cache in caches])
            for form in (queries, queries.view(1, KEY_HEADS, -1, HEAD_SIZE))
        )


def main() -> None:
    times = {name: time_product(*shape) for name, shape in PRODUCTS.items()}
    times["attention/local_720p"] = time_attention()
    for name, time in times.items():
        print(json.dumps({"case": name, "microseconds": round(time, 2)}))


if __name__ == "__main__":
    main()
