"""The true world: a lakeside terrace, how a player moves on it, and what the player sees.

A pose is (x, z, yaw, pitch). An action is (mouse dx, mouse dy, W, A, S, D), one per latent frame.
"""

from __future__ import annotations

import argparse
import ctypes
import functools
import math
import subprocess
import tempfile
from pathlib import Path

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

DEMO = Path(__file__).resolve().parents[2] / "models" / "demo"
SIZE = (256, 512)
SHOWN_SIZE = (360, 640)
KEYS = ((87, 38), (65, 37), (83, 40), (68, 39))
SEED_POSES = {"seed.png": (3.6, -6.9, -0.53, 0.0), "seed-2.png": (-7.2, 2.4, 1.8, 0.0)}

STRIDE = 0.2  # metres per latent frame
TURN = math.radians(20)  # per unit of mouse dx
TILT, MAX_PITCH = 0.2, 0.3  # as slopes; per unit of mouse dy
ARENA_RADIUS = 9.0
OBSTACLES = ((0.0, 0.0, 2.8), (5.6, 3.0, 2.1), (-5.2, -3.6, 2.1))  # x, z, keep-out radius
BRAKING = 0.12  # the share of the gap to an obstacle that one video frame may close

COLUMN, BALL, BLOCK = range(3)
IVORY, GOLD, RED = (0.98, 0.94, 0.86), (1.0, 0.76, 0.22), (0.88, 0.24, 0.20)
TEAL, VIOLET, BLUE = (0.10, 0.66, 0.68), (0.58, 0.38, 0.84), (0.20, 0.42, 0.86)
GREEN, PINK, ORANGE = (0.20, 0.54, 0.30), (0.98, 0.60, 0.72), (0.98, 0.54, 0.18)
BARK = (0.48, 0.33, 0.26)
SOLIDS = (  # kind, centre, half extents, taper, colour
    (COLUMN, 0.0, 0.3, 0.0, 1.1, 0.3, 1.1, 0.15, *IVORY),
    (BALL, 0.0, 1.4, 0.0, 0.85, 0.85, 0.85, 0, *GOLD),
    (COLUMN, 5.6, 1.4, 3.0, 0.55, 1.4, 0.55, 0.15, *TEAL),
    (BALL, 5.6, 3.2, 3.0, 0.5, 0.5, 0.5, 0, *IVORY),
    (BLOCK, -5.2, 1.1, -3.6, 0.55, 1.1, 0.55, 0, *VIOLET),
    (COLUMN, -2.1, 2.0, 12.0, 0.5, 2.0, 0.5, 0.1, *RED),
    (COLUMN, 2.1, 2.0, 12.0, 0.5, 2.0, 0.5, 0.1, *RED),
    (BLOCK, 0.0, 4.35, 12.0, 3.3, 0.38, 0.6, 0, *RED),
    (COLUMN, 13.0, 2.1, -3.0, 1.7, 2.1, 1.7, 0.05, *IVORY),
    (COLUMN, 13.0, 5.5, -3.0, 2.1, 1.3, 2.1, 1, *BLUE),
    (COLUMN, -9.0, 1.0, 7.8, 0.35, 1.0, 0.35, 0.2, *BARK),
    (BALL, -9.0, 3.3, 7.8, 1.9, 1.6, 1.9, 0, *PINK),
    (BALL, 8.2, 2.3, 8.6, 0.95, 2.6, 0.95, 0, *GREEN),
    (COLUMN, -11.4, 2.2, -3.4, 1.2, 2.2, 1.2, 1, *GREEN),
    (BLOCK, -3.0, 1.4, -12.6, 1.6, 1.4, 1.0, 0, *ORANGE),
    (BALL, -3.0, 2.8, -12.6, 0.95, 1.2, 0.95, 0, *IVORY),
    (COLUMN, 5.6, 2.4, -10.6, 0.8, 2.4, 0.8, 0.5, *BLUE),
)


@functools.cache
def _renderer(device: torch.device) -> tuple[ctypes.CDLL, Tensor]:
    compiler = {
        "cuda": "nvcc -arch=native --use_fast_math -Xcompiler -fPIC",
        "cpu": "c++ -x c++ -march=native -fno-math-errno -fPIC",
    }[device.type].split()
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_name("render.cu"), f"{folder}/render.so"
        subprocess.run([*compiler, "-O3", "-shared", str(source), "-o", library], check=True)
        return ctypes.CDLL(library), torch.tensor(SOLIDS, device=device)


def render(poses: Tensor, size: tuple[int, int] = SIZE, crops: Tensor | None = None) -> Tensor:
    """Poses [..., 4] to uint8 [..., H, W, 3]. A crop is (left, top, width, height) in 0..1."""
    library, solids = _renderer(poses.device)
    if crops is None:
        crops = F.pad(torch.ones_like(poses[..., :2]), (2, 0))
    views = torch.cat([poses, crops.expand_as(poses)], dim=-1).float().contiguous()
    out = poses.new_empty((*poses.shape[:-1], *size, 3), dtype=torch.uint8)
    stream = torch.cuda.current_stream().cuda_stream if poses.is_cuda else 0
    at = [ctypes.c_void_p(p) for p in (views.data_ptr(), solids.data_ptr(), out.data_ptr(), stream)]
    library.render(at[0], views.numel() // 8, at[1], len(solids), *size, at[2], at[3])
    return out


def _slide(position: Tensor, step: Tensor, braking: float) -> Tensor:
    """Takes away as much of the step as points too fast into an obstacle or out of the arena."""
    circles = [(*obstacle, 1) for obstacle in OBSTACLES] + [(0.0, 0.0, ARENA_RADIUS, -1)]
    for x, z, radius, side in circles:
        offset = position - position.new_tensor([x, z])
        away = side * F.normalize(offset, dim=-1)
        gap = side * (offset.norm(dim=-1, keepdim=True) - radius)
        step = step + away * F.relu(-(step * away).sum(-1, keepdim=True) - braking * gap)
    return position + step


def simulate(start: Tensor, actions: Tensor) -> Tensor:
    """[N, 4] and [N, T, 6] to the poses of all video frames, [N, 1 + T, 4, 4], a still first."""
    poses = [start] * 4
    for action in actions.clamp(-1, 1).repeat_interleave(4, dim=1).unbind(1):
        dx, dy, w, a, s, d = action.unbind(-1)
        yaw = poses[-1][:, 2] + dx * TURN / 4
        pitch = (poses[-1][:, 3] + dy * TILT / 4).clamp(-MAX_PITCH, MAX_PITCH)
        ahead, right, sin, cos = w - s, d - a, yaw.sin(), yaw.cos()
        heading = torch.stack([ahead * sin + right * cos, ahead * cos - right * sin], dim=-1)
        position = _slide(poses[-1][:, :2], F.normalize(heading, dim=-1) * STRIDE / 4, BRAKING)
        poses.append(torch.cat([position, yaw[:, None], pitch[:, None]], dim=-1))
    return torch.stack(poses, dim=1).unflatten(1, (-1, 4))


def random_starts(count: int, trespass: float = 0.0) -> Tensor:
    """Poses all over the arena and along its edges, up to `trespass` metres past them."""
    area, bearing, yaw, pitch, level = torch.rand(5, count)
    position = torch.stack([(bearing * math.tau).sin(), (bearing * math.tau).cos()], dim=-1)
    position = position * (ARENA_RADIUS + 0.5) * area.sqrt()[:, None]
    position = _slide(position, torch.zeros_like(position), 1.0)
    position += trespass * (2 * torch.rand(count, 2) - 1) * torch.rand(count, 1) ** 2
    pitch = (2 * pitch - 1) * MAX_PITCH * (level > 0.35)
    return torch.cat([position, yaw[:, None] * math.tau, pitch[:, None]], dim=-1)


def random_actions(count: int, length: int) -> Tensor:
    """[count, length, 6]: held and changing keys, steady and shaky mice, and idle stretches."""

    def chance(p: float | Tensor, width: int = 1) -> Tensor:
        return torch.rand(count, length, width) < p

    def held(values: Tensor, change: float) -> Tensor:
        latest = (chance(change) * torch.arange(length)[:, None]).cummax(dim=1).values
        return values.gather(1, latest.expand_as(values))

    keys = chance(torch.tensor([0.55, 0.18, 0.18, 0.18]), 4) * (1.0 + chance(0.02, 4))
    spread = torch.where(chance(0.2, 2), 10 ** (3.2 * torch.rand(count, length, 2) - 2.3), 1.0)
    mouse = 0.33 * spread * torch.randn(count, length, 2) * chance(torch.tensor([0.7, 0.3]), 2)
    shake = 1 + 0.5 * torch.randn(count, length, 2) * (torch.rand(count, 1, 1) < 0.4)
    return torch.cat([held(mouse, 0.3) * shake, held(keys, 0.25)], dim=-1) * held(chance(0.9), 0.2)


def main() -> None:
    parser = argparse.ArgumentParser(description="Renders the start views.")
    parser.add_argument("--out", type=Path, required=True)
    folder = parser.parse_args().out
    for name, pose in SEED_POSES.items():
        Image.fromarray(render(torch.tensor(pose), SHOWN_SIZE).numpy()).save(folder / name)


if __name__ == "__main__":
    main()
