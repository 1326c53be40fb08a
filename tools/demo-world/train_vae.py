"""Trains the autoencoder on clips rendered on the fly."""

from __future__ import annotations

import math
from functools import partial

import torch
from torch import Tensor

import batched_vae as vae
import fitting
import scene
from checkpoint import Weights

CLIPS = 200_000
LATENT_NOISE = 0.35


def initial_weights() -> Weights:
    weights = {}
    for name, shape in vae.trained_shapes().items():
        gain = 0.2 if name.endswith(("conv.4.weight", "22.weight")) else 1.0
        spread = gain * math.sqrt(1.3 / math.prod(shape[1:])) if len(shape) > 1 else 0.0
        weights[name] = spread * torch.randn(shape)
    weights["encoder.0.weight"] *= 3
    weights["encoder.0.bias"] = -0.6 * weights["encoder.0.weight"].sum((1, 2, 3))
    weights["decoder.22.bias"] += 0.6
    return weights


def step(optimiser: fitting.Optimiser, poses: Tensor, clips: int, size: tuple[int, int]) -> Tensor:
    spans = [torch.full((clips, 1, 1), size[axis] / scene.SIZE[axis]) for axis in (1, 0)]
    crops = torch.stack([torch.rand_like(span) * (1 - span) for span in spans] + spans, dim=-1)
    frames = scene.render(poses[torch.randint(len(poses), (clips,))], size, crops)
    frames[0] = frames[0][..., torch.rand(3).argsort()]  # colours that the terrace lacks
    w, planes = optimiser.weights(), vae.to_planes(frames)
    latents = vae.encode(w, planes, clips).float()
    noise = LATENT_NOISE * torch.rand(clips, 1, 1, 1, 1) * torch.randn_like(latents)
    loss, psnr = vae.pixel_loss(vae.decode(w, latents + noise), planes)
    power, offset = latents.square().mean(), latents.mean((0, 1, 3, 4)).square().mean()
    optimiser.descend(loss + 0.01 * power.log().square() + 0.005 * offset)
    return torch.stack([psnr, power.detach()])


def main() -> None:
    args = fitting.arguments(__doc__).parse_args()
    fitting.begin(args.seed)
    poses = scene.simulate(scene.random_starts(CLIPS, 0.3), scene.random_actions(CLIPS, 6))
    weights = initial_weights()
    matrices = {name for name, weight in weights.items() if weight.ndim > 1}
    optimiser = fitting.Optimiser(weights, matrices, dict.fromkeys(weights, 1.5e-3))
    cropped = partial(step, optimiser, poses[:, :4], 20, (128, 128))
    whole = partial(step, optimiser, poses, 4, scene.SIZE)
    fitting.fit(optimiser, [cropped] * 5 + [whole], args.seconds)
    fitting.save(vae.to_stored(optimiser.weights()), args.out)


if __name__ == "__main__":
    main()
