"""Plays a golden case through the oracle and prints each latent's error."""

from __future__ import annotations

import argparse
import json
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from checkpoint import Config, Shape, Weights, dit_shapes, synthesize, uniform
from dit import Control, Dit


def case_input(kind: str, frame: int, shape: Shape, seed: int) -> Tensor:
    return (2 * uniform(f"{kind}.{frame}", shape, seed)).bfloat16()


def case_control(frame: int, mouse_factor: float = 1) -> Control:
    if frame == 0:
        return Control()
    mouse = ((frame % 5 - 2) / 4 * mouse_factor, (frame % 3 - 1) / 8 * mouse_factor)
    return Control(frozenset({87, 7 * frame % 256}), mouse, frame % 3 - 1)


def case_weights(cfg: Config, case: dict[str, Any], device: str) -> Weights:
    """A `rescale` rule multiplies every n-th row (axis 0) or column (axis 1), from index 0."""
    weights = synthesize(dit_shapes(cfg), case["seed"], device)
    for rule in case.get("rescale", []):
        for name, tensor in weights.items():
            if name.endswith(rule["suffix"]):
                tensor.movedim(rule["axis"], 0)[:: rule["every"]] *= rule["factor"]
    return weights


def play(
    folder: Path, device: str = "cpu", dtype: torch.dtype = torch.float32
) -> dict[str, Tensor]:
    """Generates the frames that case.json lists and commits a seeded latent at all the others."""
    case, cfg = json.loads((folder / "case.json").read_text()), Config.load(folder / "config.yaml")
    dit = Dit(cfg, case_weights(cfg, case, device), dtype)
    latents = {}
    for frame in range(max(case["generate"]) + 1):
        control = case_control(frame, case.get("mouse_factor", 1))
        if frame in case["generate"]:
            noise = case_input("noise", frame, cfg.latent_shape, case["seed"])
            latents[f"latent.{frame}"] = dit.generate(noise, control).float().cpu()
        else:
            latent = case_input("latent", frame, cfg.latent_shape, case["seed"])
            dit.commit(latent, control)
    return latents


def relative_error(actual: Tensor, expected: Tensor) -> float:
    return float((actual.double() - expected.double()).norm() / expected.double().norm())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", type=Path)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--write", action="store_true", help="replace expected.safetensors")
    args = parser.parse_args()
    torch.backends.cudnn.allow_tf32 = False
    latents, path = play(args.case, args.device), args.case / "expected.safetensors"
    if args.write:
        save_file({name: latent.contiguous() for name, latent in latents.items()}, path)
    for name, expected in load_file(path).items():
        print(name, f"{relative_error(latents[name], expected):.2e}")


if __name__ == "__main__":
    main()
