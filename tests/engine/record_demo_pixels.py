"""Writes demo_pixels.safetensors: a grid of the oracle's pixels for the tour's first steps."""

from __future__ import annotations

import sys
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import save_file

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parents[1] / "tools"))

from compare_demo import oracle_steps  # noqa: E402

STEPS, SEED, SPACING = 6, 7, 23

if __name__ == "__main__":
    torch.set_grad_enabled(False)
    pixels = np.concatenate(list(oracle_steps(STEPS, SEED)))[:, ::SPACING, ::SPACING]
    save_file({"pixels": np.ascontiguousarray(pixels)}, HERE / "demo_pixels.safetensors")
