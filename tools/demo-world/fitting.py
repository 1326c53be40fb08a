"""What every training stage shares: the optimiser, and a loop bounded by wall-clock time."""

from __future__ import annotations

import argparse
import math
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor

from checkpoint import Weights

Step = Callable[[], Tensor]


class Optimiser:
    """Muon for the named matrices and Adam for the rest, over one flat float32 vector."""

    def __init__(self, weights: Weights, matrices: set[str], rates: dict[str, float]) -> None:
        names = sorted(weights, key=lambda name: -weights[name].numel())  # keeps views aligned
        self.shapes = {name: weights[name].shape for name in names}
        self.flat = torch.cat([weights[name].float().flatten() for name in names]).requires_grad_()
        self.mean, self.square = torch.zeros_like(self.flat), torch.zeros_like(self.flat)
        self.schedule, self.count = torch.zeros(()), torch.zeros(())
        self.rate = torch.zeros_like(self.flat)
        for name, rate in self._split(self.rate).items():
            rate.fill_(rates[name])

        # All matrices are orthogonalised as one batch: wide side last, padded with zeros.
        size = len(self.flat)
        places = [p.flatten(1) for n, p in self._split(torch.arange(size)).items() if n in matrices]
        places = [p if p.shape[0] <= p.shape[1] else p.T for p in places]
        rows, columns = (max(p.shape[axis] for p in places) for axis in (0, 1))
        self.gather = torch.full((len(places), rows, columns), size)
        for slot, p in zip(self.gather, places):
            slot[: p.shape[0], : p.shape[1]] = p
        self.gain = torch.tensor([0.2 * math.sqrt(p.shape[1]) for p in places])[:, None, None]
        self.source = (self.gather.flatten() < size).nonzero()[:, 0]
        self.target = self.gather.flatten()[self.source]

    def _split(self, flat: Tensor) -> Weights:
        parts = flat.split([shape.numel() for shape in self.shapes.values()])
        return {name: part.view(shape) for (name, shape), part in zip(self.shapes.items(), parts)}

    def weights(self) -> Weights:
        """Rounded as they will be stored, so that training sees the rounding."""
        return self._split(self.flat.bfloat16())

    def descend(self, loss: Tensor, decay: float = 0.03) -> None:
        (gradient,) = torch.autograd.grad(loss, self.flat)
        with torch.no_grad():
            gradient = gradient.nan_to_num(0, 0, 0)
            gradient = gradient / (gradient.norm() + 1e-12)
            self.count += 1
            self.mean.lerp_(gradient, 0.05)
            self.square.lerp_(gradient.square(), 0.01)
            ahead = self.mean.lerp(gradient, 0.05)
            update = ahead / ((self.square / (1 - (-0.01 * self.count).exp())).sqrt() + 1e-10)
            x = torch.cat([ahead, ahead.new_zeros(1)])[self.gather]
            x = (x / (x.norm(dim=(1, 2), keepdim=True) + 1e-12)).bfloat16()
            for _ in range(5):
                gram = x @ x.mT
                polynomial = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
                x = torch.baddbmm(x, polynomial, x, beta=3.4445)
            orthogonal = (x * self.gain).flatten()[self.source]
            update[self.target] = orthogonal + decay * self.flat[self.target]
            self.flat -= self.schedule * self.rate * update


def _captured(step: Step) -> Step:
    if torch.get_default_device().type != "cuda":
        return step
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for _ in range(2):
            step()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph, stream=stream):
        figures = step()

    def replay() -> Tensor:
        graph.replay()
        return figures

    return replay


def fit(optimiser: Optimiser, cycle: Sequence[Step], seconds: float) -> None:
    """Repeats the cycle of steps. The rate warms up, then falls linearly to zero at `seconds`."""
    prepared = time.monotonic()
    steps = {step: _captured(step) for step in dict.fromkeys(cycle)}
    started, reports, rounds = time.monotonic(), 0, 0
    print(f"ready after {started - prepared:.0f} s", flush=True)
    totals: dict[Step, Tensor] = {}
    while (progress := (time.monotonic() - started) / seconds) < 1:
        optimiser.schedule.fill_(min(progress / 0.02, 1 - progress))
        for step in cycle:
            totals[step] = steps[step]() / cycle.count(step) + totals.get(step, 0)
        count, rounds = int(optimiser.count), rounds + 1
        if progress * 12 > reports + 0.95:
            means = [round(v / rounds, 4) for total in totals.values() for v in total.tolist()]
            print(f"{progress:4.0%} step {count}", *means, flush=True)
            totals, reports, rounds = {}, reports + 1, 0


def arguments(description: str | None, *paths: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    for name in (*paths, "--out"):
        parser.add_argument(name, type=Path, required=True)
    parser.add_argument("--seconds", type=float, required=True, help="of optimisation")
    parser.add_argument("--seed", type=int, default=0)
    return parser


def begin(seed: int) -> str:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.set_default_device(device)
    torch.manual_seed(seed)
    torch.backends.cudnn.benchmark = True
    return device


def save(weights: Weights, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    save_file(
        {n: w.detach().bfloat16().cpu().contiguous().clone() for n, w in weights.items()}, path
    )
