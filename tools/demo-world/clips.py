"""The transformer's training data: short clips as latents, with the pose written into them.

Channels 0-23 of a latent are the picture. Channels 24-31 are the pose code: 32 numbers per token
that say where the player is and where the token lies on the screen. The encoder leaves them at
zero and the decoder ignores them; the transformer infers them once and then carries them along.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

import batched_vae as vae
import scene
from checkpoint import Weights

LENGTH = 12  # generated frames per clip, after the still
PICTURE = 4 * vae.PICTURE_CHANNELS  # a token's first numbers; the pose code follows
SEED_SHARE = 0.03  # of clips start from the shipped views


@dataclass(frozen=True)
class Clips:
    poses: Tensor  # [N, 1 + LENGTH, 4, 4]
    actions: Tensor  # [N, 1 + LENGTH, 6]
    tokens: Tensor  # [N, 1 + LENGTH, 128, 128]


def to_tokens(latents: Tensor) -> Tensor:
    return F.pixel_unshuffle(latents, 2).flatten(-2).mT


def to_latents(tokens: Tensor) -> Tensor:
    return F.pixel_shuffle(tokens.mT.unflatten(-1, (8, 16)), 2)


def pose_code(poses: Tensor) -> Tensor:
    """Four frames' poses [..., 4, 4] to [..., 128, 32]: coarse terms, and finer waves."""
    walked = 2 * (poses[..., -1, :2] - poses[..., 0, :2]) / scene.STRIDE
    state = torch.cat([poses[..., -1, :], walked], dim=-1)
    x, z, yaw, pitch, dx, dz = state[..., None].expand(*state.shape, 128).unbind(-2)
    token = torch.arange(128).expand_as(x)
    u, v = (token % 16 - 7.5) / 8, (token // 16 - 3.5) / 4
    phases = [yaw, 3 * yaw, 8 * yaw, 12 * pitch, 0.45 * x, 0.45 * z]
    phases += [1.2 * (x * math.cos(a) + z * math.sin(a)) for a in (0.3, 1.35, 2.4)]
    phases += [math.pi * u, 2.47 * math.pi * u, math.pi * v]
    waves = [math.sqrt(2) * wave(phase) for phase in phases for wave in (torch.cos, torch.sin)]
    coarse = [x / 4.5, z / 4.5, 6 * pitch, 1.7 * u, 1.7 * v, torch.ones_like(u)]
    return torch.stack([*coarse, *waves, dx, dz], dim=-1)


def _foreign_images(count: int) -> Tensor:
    """uint8 [count, H, W, 3]: blotches and blocks of any size, colour and contrast."""
    image = torch.rand(count, 1, 1, 1) + 0.2 * torch.randn(count, 3, 1, 1)
    for cells, mode in (
        (2, "bicubic"),
        (5, "nearest"),
        (9, "bicubic"),
        (30, "nearest"),
        (200, "area"),
    ):
        colour = torch.rand(count, 1, 1, 1) * torch.randn(count, 3, cells, cells)
        field = F.interpolate(colour + torch.randn(count, 1, cells, cells), scene.SIZE, mode=mode)
        image = image + 0.15 * torch.randn(count, 1, 1, 1).relu() * field
    return (255 * image.clamp(0, 1)).byte().permute(0, 2, 3, 1)


@torch.no_grad()
def record(w: Weights, count: int, foreign: int = 0, batch: int = 8) -> Clips:
    """The first `foreign` clips open on a random picture and cut to the first start view."""
    starts, seeds = scene.random_starts(count, 0.6), int(SEED_SHARE * count)
    shipped = torch.tensor(list(scene.SEED_POSES.values()))
    starts[:foreign] = shipped[0]
    starts[foreign : foreign + seeds] = shipped[torch.arange(seeds) % len(shipped)]
    actions = scene.random_actions(count, LENGTH)
    poses = scene.simulate(starts, actions)
    tokens = torch.empty(count, 1 + LENGTH, 128, 128, dtype=torch.bfloat16)
    for first in range(0, count, batch):
        part = slice(first, first + batch)
        frames = scene.render(poses[part])
        if first < foreign:
            frames[: foreign - first, 0] = _foreign_images(min(batch, foreign - first))[:, None]
        tokens[part, ..., :PICTURE] = to_tokens(vae.encode(w, vae.to_planes(frames), len(frames)))
        tokens[part, ..., PICTURE:] = pose_code(poses[part])
    tokens[:, 0, :, PICTURE:] = 0
    return Clips(poses, F.pad(actions, (0, 0, 1, 0)), tokens)
