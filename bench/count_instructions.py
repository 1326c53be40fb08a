"""Counts the instructions in a step's main loops, and estimates GeForce cards' times from them.

It needs no GPU, but ptxas and nvdisasm, which NVIDIA's packages on PyPI and conda-forge have.
"""

from __future__ import annotations

import argparse
import re
import subprocess
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# Multiprocessors and boost clocks in GHz, as NVIDIA publishes them.
CARDS = {
    "sm_86": {"RTX 3060": (28, 1.777), "RTX 3070": (46, 1.725), "RTX 3090": (82, 1.695)},
    "sm_89": {"RTX 4060": (24, 2.46), "RTX 4070": (46, 2.475), "RTX 4090": (128, 2.52)},
    "sm_120a": {"RTX 5060": (30, 2.497), "RTX 5070": (48, 2.512), "RTX 5090": (170, 2.407)},
}
SCHEDULERS = 4
ITERATION_BYTES = 128


def flops_of(mma: str) -> int:
    return 2 * 16 * 8 * (32 if ".16832" in mma else 16)


def cycles_of(mma: str) -> int:
    """For which it holds a GeForce card's tensor core. Plain sums in f32 run at half the rate."""
    return 32 if ".F32" in mma and ".SF" not in mma else 16


@dataclass(frozen=True)
class Kernel:
    label: str
    flops: float
    """In a whole step."""
    mmas: Counter[str]
    others: int
    """These two count its main loop's instructions."""
    outside: int

    def tensor_cycles(self) -> int:
        return sum(cycles_of(mma) * count for mma, count in self.mmas.items())

    def turns(self) -> float:
        """Of all warps. Attention's second product may also add up the denominators."""
        parts = [flops_of(mma) * count for mma, count in self.mmas.items()]
        return self.flops / (len(parts) * min(parts))

    def other_cycles(self) -> float:
        """For each turn, with a GEMM's start and epilogue spread over its K iterations."""
        shape = re.match(r"(?:gemm|qkv) \d+x\d+x(\d+)( int8| fp8)?", self.label)
        if not shape:
            return self.others
        return self.others + self.outside * ITERATION_BYTES / (
            int(shape[1]) * (1 if shape[2] else 2)
        )


def opcodes_and_loops(listing: str) -> tuple[list[str], list[range]]:
    opcodes: list[str] = []
    labels: dict[str, int] = {}
    loops = []
    for line in listing.splitlines():
        if label := re.match(r"(\.L_\w+):", line):
            labels[label[1]] = len(opcodes)
        elif instruction := re.match(r"\s+/\*\w+\*/\s+(?:@\S+ +)?([\w.]+)", line):
            opcodes.append(instruction[1])
            if (branch := re.search(r"BRA.*`\((\.L_\w+)\)", line)) and branch[1] in labels:
                loops.append(range(labels[branch[1]], len(opcodes)))
    return opcodes, loops


def read_kernel(ptx: Path, target: str) -> Kernel | None:
    """None unless a step multiplies matrices with it."""
    head = re.match(r"// (.*): \d+ launches and ([\d.]+) GFLOP", text := ptx.read_text())
    if not head or float(head[2]) == 0 or "mma.sync" not in text:
        return None
    cubin = ptx.with_suffix(".cubin")
    subprocess.run(["ptxas", "--gpu-name", target, ptx, "-o", cubin], check=True)
    opcodes, loops = opcodes_and_loops(
        subprocess.check_output(["nvdisasm", "-c", cubin], text=True)
    )
    multiplying = [loop for loop in loops if any("MMA" in opcodes[i] for i in loop)]
    main = min(multiplying, key=len, default=range(len(opcodes)))
    mmas = Counter(opcodes[i] for i in main if "MMA" in opcodes[i])
    others = len(main) - mmas.total()
    return Kernel(head[1], float(head[2]) * 1e9, mmas, others, len(opcodes) - len(main))


def kernels_of(quark: Path, preset: str, quant: str, target: str) -> list[Kernel]:
    with tempfile.TemporaryDirectory() as folder:
        options = ["--preset", preset, "--quant", quant, "--target", target, "-o", folder]
        subprocess.run([quark, "compile", *options], check=True, stdout=subprocess.DEVNULL)
        kernels = [read_kernel(ptx, target) for ptx in sorted(Path(folder).glob("*.ptx"))]
    return sorted(filter(None, kernels), key=lambda kernel: -kernel.flops)


def report(kernels: list[Kernel], target: str) -> None:
    total = sum(kernel.flops for kernel in kernels)
    for kernel in (kernel for kernel in kernels if kernel.flops > total / 25):
        count = kernel.mmas.total()
        print(
            f"  {kernel.label}: {count} MMAs and {kernel.others} others, which are "
            f"{kernel.others / (count + kernel.others):.0%} of its instructions and fill "
            f"{kernel.others / kernel.tensor_cycles():.0%} of the slots that the MMAs take"
        )
    least = sum(kernel.turns() * kernel.tensor_cycles() for kernel in kernels)
    most = least + sum(kernel.turns() * kernel.other_cycles() for kernel in kernels)
    for name, (multiprocessors, gigahertz) in CARDS[target].items():
        rate = SCHEDULERS * multiprocessors * gigahertz * 1e6
        print(f"  {name}: {least / rate:.0f} to {most / rate:.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--preset", default="720p")
    parser.add_argument("--quant", nargs="+", default=["bf16", "int8", "fp8"])
    parser.add_argument("--target", nargs="+", choices=CARDS, default=list(CARDS))
    parser.add_argument("--quark", type=Path, default=ROOT / "build" / "bin" / "quark")
    args = parser.parse_args()
    for target in args.target:
        for quant in (quant for quant in args.quant if (quant, target) != ("fp8", "sm_86")):
            print(target, quant)
            report(kernels_of(args.quark, args.preset, quant, target), target)


if __name__ == "__main__":
    main()
