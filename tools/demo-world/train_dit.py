"""Trains the transformer on its own sampler's states, and on its own and corrupted context.

Every frame of the data keeps a sampler in progress. A training step takes one Euler step of it
and pulls the implied clean latent, x - sigma * velocity, towards the true one. A finished sample
becomes context for the next frame. Context that has a pose code mostly gets another frame's
picture, so the model learns to draw from the pose and picture errors cannot pile up.
"""

from __future__ import annotations

import math
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor

import batched_dit
import batched_vae
import fitting
from batched_dit import CONTROL, BatchedDit
from checkpoint import Weights
from clips import LENGTH, PICTURE, Clips, record

BATCH = 16
WHOLE_CLIPS = 2  # rows of a batch; the other rows take each frame from a different clip
MAX_POSE_ERROR = 0.08  # a generated code further off than this no longer leads to the true next
FOREIGN_SHARE = 0.03


def initial_weights() -> Weights:
    weights = {}
    for name, shape in batched_dit.trained_shapes().items():
        weights[name] = torch.randn(shape) / math.sqrt(math.prod(shape[1:]))
        if name.endswith(("fc2.weight", "out_proj.weight", "unpatchify.weight")):
            weights[name] *= 0.3
        if "cond_proj" in name or name.endswith(("out_norm.fc.weight", "null_emb", "lamb", "bias")):
            weights[name] *= 0
        if name.endswith("cond_proj.2.weight"):
            weights[name] += 0.018  # opens the gates to about one
    weights[CONTROL] = torch.randn_like(weights[CONTROL]) * torch.tensor([4, 4, 1, 1, 1, 1])
    weights["denoise_step_emb.mlp.fc2.weight"] *= 2
    return weights


def make_optimiser(weights: Weights, rate: float) -> fitting.Optimiser:
    slow = {n for n in weights if any(k in n for k in ("cond_proj", "out_norm", "denoise_step"))}
    matrices = {n for n in weights if n.endswith("weight") and n != CONTROL} - slow
    rates = {n: rate * (0.25 if n in slow else 1 if n in matrices else 2) for n in weights}
    return fitting.Optimiser(weights, matrices, rates)


def errors(error: Tensor) -> Tensor:
    """Per frame, the mean squares of: the picture, the pose code, and its mean over the tokens."""
    picture, code = error[..., :PICTURE], error[..., PICTURE:]
    return torch.stack([e.square().mean((2, 3)) for e in (picture, code, code.mean(2, True))])


def mean_where(values: Tensor, where: Tensor) -> Tensor:
    return (values * where).sum((1, 2)) / where.sum().clamp(min=1)


class Trainer:
    def __init__(self, optimiser: fitting.Optimiser, clips: Clips) -> None:
        self.model, self.optimiser, self.clips = BatchedDit(), optimiser, clips
        self.own = clips.tokens.clone()
        self.own[:, 1:, :, :PICTURE] = clips.tokens[:, 1:, :, :PICTURE].roll(1, 0)
        self.stage = torch.randint(4, (len(self.own), LENGTH))
        sigma = self.model.sigmas[self.stage][..., None, None].bfloat16()
        self.noisy = clips.tokens[:, 1:].lerp(torch.randn_like(self.own[:, 1:]), sigma)
        self.luck = torch.rand(len(self.own), LENGTH, 1, 37)  # fixed while a sample is in progress
        self.emphasis = torch.tensor([0.6, 0.6, 1.0, 1.8])  # the last pass decides the result

    def context(self, clip: Tensor, frame: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The context, where it looks like the encoder's, and where its pose code is corrupted."""
        true, own = self.clips.tokens[clip, frame].float(), self.own[clip, frame].float()
        luck = self.luck[clip, frame]
        offset, blank, mine, corrupt, level, shrink = luck.split([32] + [1] * 5, -1)
        blank, corrupt = (blank < 0.05) | (frame == 0)[:, None, None], corrupt < 0.15
        level = corrupt * (-4 * level).exp()
        code = torch.where(mine < 0.4, own, true)[..., PICTURE:]
        code = code * (1 - level * shrink) + 2 * level * (offset - 0.5)
        picture = torch.cat([own[:WHOLE_CLIPS], own[WHOLE_CLIPS:].roll(1, 0)])[..., :PICTURE]
        context = torch.cat([torch.where(blank, true[..., :PICTURE], picture), code * ~blank], -1)
        noise = 0.15 * torch.rand_like(level) ** 4 * torch.randn_like(context)
        return context + noise, blank[..., 0, 0], corrupt[..., 0, 0]

    def step(self) -> Tensor:
        """Returns finished samples' errors: after a sound pose code, and after none."""
        clip, frame = torch.randint(len(self.own), (BATCH, LENGTH)), torch.arange(LENGTH)
        clip = torch.cat([clip[:WHOLE_CLIPS, :1].expand(-1, LENGTH), clip[WHOLE_CLIPS:]])
        context, blank, corrupt = self.context(clip, frame)
        noisy, stage = self.noisy[clip, frame].float(), self.stage[clip, frame]
        actions = torch.cat([self.clips.actions[clip, frame + i] for i in (0, 1)], dim=1)
        velocity = self.model.velocity(self.optimiser.weights(), context, noisy, stage, actions)
        sigma, following = (self.model.sigmas[stage + i][..., None, None] for i in (0, 1))
        true = self.clips.tokens[clip, frame + 1]
        squares = errors(noisy - sigma * velocity - true)
        losses = ((squares + 0.005**2).sqrt() * self.emphasis[stage]).mean((1, 2))
        self.optimiser.descend(losses[0] + 0.3 * losses[1] + 0.4 * losses[2])

        rms, last = squares.detach().sqrt(), stage == 3
        noisy = (noisy + (following - sigma) * velocity.detach()).bfloat16()
        done = last[..., None, None]
        astray = (rms[2] > MAX_POSE_ERROR)[..., None, None] & (torch.arange(128) >= PICTURE)
        sample, luck = torch.where(astray, true, noisy), self.luck[clip, frame]
        self.own[clip, frame + 1] = torch.where(done, sample, self.own[clip, frame + 1])
        self.noisy[clip, frame] = torch.where(done, torch.randn_like(noisy), noisy)
        self.luck[clip, frame] = torch.where(done, torch.rand_like(luck), luck)
        self.stage[clip, frame] = (stage + 1) % 4
        return torch.cat([mean_where(rms, last & where) for where in (~blank & ~corrupt, blank)])


def main() -> None:
    parser = fitting.arguments(__doc__, "--vae")
    parser.add_argument("--resume", type=Path)
    parser.add_argument("--clips", type=int, default=12_000)
    parser.add_argument("--rate", type=float, default=1.5e-3)
    args = parser.parse_args()
    device = fitting.begin(args.seed)
    vae = batched_vae.from_stored(load_file(args.vae, device))
    clips = record(vae, args.clips, int(FOREIGN_SHARE * args.clips))
    weights = initial_weights()
    if args.resume:
        weights = batched_dit.from_stored(load_file(args.resume, device))
    optimiser = make_optimiser(weights, args.rate)
    fitting.fit(optimiser, [Trainer(optimiser, clips).step] * 10, args.seconds)
    fitting.save(batched_dit.to_stored(optimiser.weights()), args.out)


if __name__ == "__main__":
    main()
