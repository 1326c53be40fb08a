"""How much of the cluster one copy of the model takes, and how many there is room for."""

from __future__ import annotations

import re
from dataclasses import dataclass

import ray

from quark.errors import InputError

CORES_FOR_A_CPU_MODEL = 2
APPLE_GPU = re.compile(r"accelerator_type:M\d(?!\d)")  # As "M3", but not NVIDIA's "M60".


@dataclass(frozen=True)
class Share:
    device: str
    resources: dict[str, int]
    copies: int


def share_of_cluster(device: str) -> Share:
    if device not in ("auto", "cuda", "cpu"):
        raise InputError(
            f"device must be auto, cuda or cpu, since Ray picks the GPU, but is {device}"
        )
    if not ray.is_initialized():
        ray.init()
    total = ray.cluster_resources()
    gpus = int(total.get("GPU", 0))
    if device == "cuda" or (device == "auto" and gpus):
        are_macs = device == "auto" and any(map(APPLE_GPU.match, total))
        return Share("metal" if are_macs else "cuda", {"num_gpus": 1, "num_cpus": 1}, max(gpus, 1))
    cores = max(1, min(CORES_FOR_A_CPU_MODEL, int(total.get("CPU", 1))))
    return Share("cpu", {"num_cpus": cores}, max(int(total.get("CPU", 1)) // cores, 1))
