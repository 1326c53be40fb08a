"""Plays the demo's tour with quark on the CPU and with the PyTorch oracle, and compares pixels.

Both start from seed-2.png and draw the same noise. Neither is corrected on the way, so rounding
differences add up over the steps.
"""

from __future__ import annotations

import argparse
import json
import math
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file

sys.path.insert(0, str(Path(__file__).resolve().parent / "reference"))

from checkpoint import Config
from dit import Control, Dit
from taehv import Taehv

ROOT = Path(__file__).resolve().parents[1]
DEMO = ROOT / "models" / "demo"
PICTURE, TOUR = DEMO / "seed-2.png", DEMO / "tour.json"
PIXEL_TOLERANCE = 1
WORD = 0xFFFFFFFF


def philox(counter: list[np.ndarray], key: tuple[int, int]) -> list[np.ndarray]:
    """Philox4x32-10, on 32-bit words held in uint64."""
    (a, b, c, d), (low, high) = counter, key
    for _ in range(10):
        first, second = a * 0xD2511F53, c * 0xCD9E8D57
        a, b, c, d = (second >> 32) ^ b ^ low, second & WORD, (first >> 32) ^ d ^ high, first & WORD
        low, high = (low + 0x9E3779B9) & WORD, (high + 0xBB67AE85) & WORD
    return [a, b, c, d]


def noise(seed: int, frame: int, shape: tuple[int, ...]) -> torch.Tensor:
    """As src/ops/noise/noise.h defines it."""
    index = np.arange(math.prod(shape) // 4, dtype=np.uint64)
    counter = [index, *(np.full_like(index, word) for word in (0, frame & WORD, frame >> 32))]
    words = np.stack(philox(counter, (seed & WORD, seed >> 32)), axis=1).reshape(-1, 2) >> 8
    radius = np.sqrt(-2 * np.log((words[:, 0] + 1) / 2**24))
    angle = np.pi * (words[:, 1] / 2**23 - 1)
    values = np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1)
    return torch.from_numpy(values.reshape(shape)).float()


def read_picture(path: Path) -> np.ndarray:
    return np.array(Image.open(path).convert("RGB"))


def oracle_steps(steps: int, seed: int) -> Iterator[np.ndarray]:
    cfg = Config.load(DEMO / "config.yaml")
    dit = Dit(cfg, load_file(DEMO / "model.safetensors"))
    vae = Taehv(load_file(DEMO / "vae" / "diffusion_pytorch_model.safetensors"))
    picture = torch.from_numpy(read_picture(PICTURE))
    _, height, width = cfg.latent_shape
    latent = vae.encode(picture.expand(4, -1, -1, -1), (16 * height, 16 * width))
    dit.commit(latent, Control())
    vae.decode(latent)
    for action in json.loads(TOUR.read_text())["actions"][:steps]:
        mouse = (action["mouse_dx"], action["mouse_dy"])
        control = Control(frozenset(action["buttons"]), mouse, action["scroll_wheel"])
        latent = dit.generate(noise(seed, dit.frame, cfg.latent_shape), control)
        yield vae.decode(latent, (picture.shape[0], picture.shape[1])).numpy()


def quark_steps(program: Path, steps: int, seed: int) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        command = [program, "generate", "--device", "cpu", "--image", PICTURE, "--controls", TOUR]
        command += ["--steps", steps, "--seed", seed, "-o", folder]
        subprocess.run([str(word) for word in command], check=True)
        frames = np.stack([read_picture(path) for path in sorted(Path(folder).iterdir())])
    return frames.reshape(steps, 4, *frames.shape[1:])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quark", type=Path, default=ROOT / "build" / "bin" / "quark")
    parser.add_argument("--steps", type=int, default=16, help="at most the tour's length")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    torch.set_grad_enabled(False)

    ours, worst = quark_steps(args.quark, args.steps, args.seed), 0
    print("step  worst pixel  values that differ")
    for step, pair in enumerate(zip(ours, oracle_steps(args.steps, args.seed), strict=True), 1):
        difference = np.abs(pair[0].astype(int) - pair[1])
        worst = max(worst, int(difference.max()))
        print(f"{step:4}  {difference.max():11}  {(difference > 0).mean():18.4%}")
    print(f"worst pixel: {worst} of 255, allowed: {PIXEL_TOLERANCE}")
    return 0 if worst <= PIXEL_TOLERANCE else 1


if __name__ == "__main__":
    sys.exit(main())
