"""Measures a model folder through the reference classes, and draws the contact sheets."""

from __future__ import annotations

import argparse
import json
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file
from torch import Tensor

import scene
from checkpoint import Config
from clips import PICTURE, pose_code, to_tokens
from dit import Control, Dit
from taehv import Taehv

DECODER_MEMORY = 8  # latents; the decoder cannot see further back
HELD = {
    "turn right": (0.3, 0, 0, 0, 0, 0),
    "turn left": (-0.3, 0, 0, 0, 0, 0),
    "look down": (0, 0.15, 0, 0, 0, 0),
    "look up": (0, -0.15, 0, 0, 0, 0),
    "W": (0, 0, 1, 0, 0, 0),
    "S": (0, 0, 0, 0, 1, 0),
    "A": (0, 0, 0, 1, 0, 0),
    "D": (0, 0, 0, 0, 0, 1),
}


class World:
    def __init__(self, folder: Path, dtype: torch.dtype) -> None:
        self.folder, self.dtype, self.cfg = folder, dtype, Config.load(folder / "config.yaml")
        self.dit = load_file(folder / "model.safetensors")
        self.vae = load_file(folder / "vae" / "diffusion_pytorch_model.safetensors")

    def seed(self, name: str) -> tuple[Tensor, Tensor]:
        image = torch.from_numpy(np.array(Image.open(self.folder / name)))
        return image, torch.tensor(scene.SEED_POSES[name])

    def play(self, image: Tensor, actions: Tensor) -> list[Tensor]:
        dit = Dit(self.cfg, self.dit, self.dtype)
        latents = [Taehv(self.vae, self.dtype).encode(image.expand(4, -1, -1, -1), scene.SIZE)]
        dit.commit(latents[0], Control())
        for dx, dy, *held in actions.tolist():
            keys = frozenset(key for (key, _), down in zip(scene.KEYS, held) if down)
            latents.append(
                dit.generate(torch.randn(self.cfg.latent_shape), Control(keys, (dx, dy)))
            )
        return latents

    def show(self, latents: list[Tensor], index: int) -> Tensor:
        vae = Taehv(self.vae, self.dtype)
        return [vae.decode(x) for x in latents[max(0, index - DECODER_MEMORY) : index + 1]][-1]


def psnr(a: Tensor, b: Tensor) -> float:
    return 10 * math.log10(255**2 / max(float((a.float() - b.float()).square().mean()), 1e-3))


def spread(values: Sequence[float]) -> str:
    return f"{np.mean(values):.1f} (from {min(values):.1f} to {max(values):.1f})"


def believed_pose(latent: Tensor) -> Tensor:
    """The pose whose code is nearest to the latent's, by Gauss-Newton from the coarse terms."""

    def residual(pose: Tensor) -> Tensor:
        return pose_code(pose.expand(4, 4)).mean(0) - code

    code = to_tokens(latent.float())[:, PICTURE:].mean(0)
    pose = torch.stack([4.5 * code[0], 4.5 * code[1], code[7].atan2(code[6]), code[2] / 6])
    for _ in range(4):
        pose = pose - torch.func.jacfwd(residual)(pose).pinverse() @ residual(pose)
    return pose


def realism(world: World, latents: list[Tensor], index: int) -> float:
    """PSNR against the true view from wherever the model believes it is."""
    return psnr(world.show(latents, index)[-1], scene.render(believed_pose(latents[index])))


def motion(start: Tensor, end: Tensor) -> str:
    dx, dz, turn, pitch = (end - start).tolist()
    sin, cos = math.sin(start[2]), math.cos(start[2])
    return (
        f"ahead {dx * sin + dz * cos:+.2f} m, right {dx * cos - dz * sin:+.2f} m, "
        f"turn {math.degrees(math.remainder(turn, math.tau)):+.1f} deg, pitch {pitch:+.3f}"
    )


def sheet(rows: list[list[Tensor]], path: Path) -> None:
    canvas = Image.new("RGB", (324 * len(rows[0]) + 4, 184 * len(rows) + 4), "white")
    for y, row in enumerate(rows):
        for x, frame in enumerate(row):
            canvas.paste(
                Image.fromarray(frame.numpy()).resize((320, 180)), (324 * x + 4, 184 * y + 4)
            )
    canvas.save(path, quality=85)


def autoencoder(world: World, out: Path) -> None:
    still: list[float] = []
    moving: list[float] = []
    for poses in scene.simulate(scene.random_starts(16), scene.random_actions(16, 4)):
        vae = Taehv(world.vae, world.dtype)
        scores = [psnr(vae.decode(vae.encode(frames)), frames) for frames in scene.render(poses)]
        still, moving = still + scores[:1], moving + scores[1:]
    print(f"still {spread(still)} dB, random controls {spread(moving)} dB")


def rollouts(world: World, out: Path) -> None:
    shipped = [world.seed(name) for name in scene.SEED_POSES] * 4
    unseen = [(scene.render(pose, scene.SHOWN_SIZE), pose) for pose in scene.random_starts(12)]
    for label, starts in (("shipped seeds", shipped), ("random views", unseen)):
        scores: dict[int, list[tuple[float, float]]] = {1: [], 8: [], 32: []}
        for (image, pose), actions in zip(starts, scene.random_actions(len(starts), 32)):
            latents, poses = (
                world.play(image, actions),
                scene.simulate(pose[None], actions[None])[0],
            )
            for index, found in scores.items():
                true = scene.render(poses[index])
                found.append(
                    (psnr(world.show(latents, index), true), psnr(scene.render(pose), true))
                )
        for index, found in scores.items():
            model, frozen = zip(*found)
            print(f"{label}, frame {index}: {spread(model)} dB; frozen {np.median(frozen):.1f} dB")


def controls(world: World, out: Path) -> None:
    image, pose = world.seed("seed.png")
    actions = torch.tensor(list(HELD.values()))[:, None].expand(-1, 8, -1)
    ends = scene.simulate(pose.expand(len(HELD), -1), actions)[:, -1, -1]
    for index, name in enumerate(HELD):
        latents = world.play(image, actions[index])
        own, opposite = (
            psnr(world.show(latents, 8)[-1], scene.render(ends[index ^ i])) for i in (0, 1)
        )
        print(f"{name}: {own:.1f} dB, against the opposite {opposite:.1f} dB")
        print("  model", motion(pose, believed_pose(latents[-1])))
        print("  true ", motion(pose, ends[index]))
    for start in [pose, *scene.random_starts(3)]:
        latents = world.play(scene.render(start, scene.SHOWN_SIZE), torch.zeros(154, 6))
        print("10 s idle:", motion(believed_pose(latents[4]), believed_pose(latents[-1])))


def stability(world: World, out: Path) -> None:
    rows, forward = [], torch.tensor([HELD["W"]]).expand(600, -1)
    for actions, name in zip([*scene.random_actions(1, 1200), forward], scene.SEED_POSES):
        latents = world.play(world.seed(name)[0], actions)
        marks = range(len(actions) // 24, len(latents), len(actions) // 24)
        scores = [realism(world, latents, index) for index in marks]
        radius = max(float(believed_pose(latent)[:2].norm()) for latent in latents[1::5])
        print(
            f"{len(actions)} frames: {spread(scores[:12])} dB, then {spread(scores[12:])} dB;",
            end="",
        )
        print(f" at most {radius:.2f} m from the centre")
        rows.append([world.show(latents, index)[-1] for index in marks[3::4]])
    sheet(rows, out / "stability.jpg")


def foreign(world: World, out: Path) -> None:
    image, rows = world.seed("seed.png")[0], []
    patches = torch.randint(256, (3, 4, 3), dtype=torch.uint8)
    images = {
        "black": torch.zeros_like(image),
        "noise": torch.randint_like(image, 256),
        "patches": patches.repeat_interleave(120, 0).repeat_interleave(160, 1),
        "upside down": image.flip(0),
    }
    for name, start in images.items():
        latents, marks = world.play(start, torch.zeros(32, 6)), (1, 2, 4, 8, 32)
        print(name, *(f"frame {i}: {realism(world, latents, i):.1f} dB;" for i in marks))
        rows.append([world.show(latents, index)[-1] for index in (0, *marks)])
    sheet(rows, out / "foreign.jpg")


def tour(world: World, out: Path) -> None:
    script = json.loads((scene.DEMO / "tour.json").read_text())["actions"]
    held = [[key in step["buttons"] for key, _ in scene.KEYS] for step in script]
    actions = torch.tensor([[s["mouse_dx"], s["mouse_dy"], *keys] for s, keys in zip(script, held)])
    image, pose = world.seed("seed.png")
    latents, poses = world.play(image, actions), scene.simulate(pose[None], actions[None])[0]
    marks = range(6, 91, 6)
    model, true = [world.show(latents, i)[-1] for i in marks], list(scene.render(poses[marks, -1]))
    print("every sixth frame, dB:", *(f"{psnr(a, b):.1f}" for a, b in zip(model, true)))
    sheet([side[i : i + 5] for i in (0, 5, 10) for side in (model, true)], out / "preview.jpg")


def main() -> None:
    checks = {f.__name__: f for f in (autoencoder, rollouts, controls, stability, foreign, tour)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--only", nargs="+", choices=list(checks), default=list(checks))
    parser.add_argument("--dtype", choices=("float32", "bfloat16"), default="float32")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    for name in args.only:
        print(f"# {name}", flush=True)
        torch.manual_seed(2026)
        checks[name](World(args.model, getattr(torch, args.dtype)), args.out)


if __name__ == "__main__":
    main()
