"""Tunes the decoder to turn the transformer's imperfect latents into the true frames."""

from __future__ import annotations

from functools import partial

import torch
from safetensors.torch import load_file
from torch import Tensor

import batched_dit
import batched_vae as vae
import fitting
import scene
from checkpoint import Weights
from clips import Clips, record, to_latents
from train_dit import BATCH


def generated(w: Weights, clips: Clips) -> Tensor:
    """Every frame after the still, generated from the true frames before it."""
    model, tokens = batched_dit.BatchedDit(), clips.tokens.clone()
    for part, actions in zip(tokens.split(BATCH), clips.actions.split(BATCH)):
        part[:, 1:] = model.generate(w, part[:, :-1], actions)
    return tokens


def step(
    optimiser: fitting.Optimiser, clips: Clips, own: Tensor, count: int, length: int
) -> Tensor:
    chosen = torch.randint(len(own), (count,))
    encoded = torch.rand(count, 1, 1, 1) < 0.12
    tokens = torch.where(encoded, clips.tokens[chosen, :length], own[chosen, :length])
    decoded = vae.decode(optimiser.weights(), to_latents(tokens)[:, :, : vae.PICTURE_CHANNELS])
    loss, psnr = vae.pixel_loss(decoded, vae.to_planes(scene.render(clips.poses[chosen, :length])))
    optimiser.descend(loss)
    return psnr[None]


def main() -> None:
    parser = fitting.arguments(__doc__, "--vae", "--dit")
    parser.add_argument("--batches", type=int, default=250, help=f"of {BATCH} clips")
    args = parser.parse_args()
    device = fitting.begin(args.seed)
    weights = vae.from_stored(load_file(args.vae, device))
    clips = record(weights, args.batches * BATCH)
    dit = batched_dit.from_stored(load_file(args.dit, device))
    own = generated({n: w.requires_grad_() for n, w in dit.items()}, clips)  # as it was compiled
    decoder = {name: weight for name, weight in weights.items() if name.startswith("decoder")}
    matrices = {name for name, weight in decoder.items() if weight.ndim > 1}
    optimiser = fitting.Optimiser(decoder, matrices, dict.fromkeys(decoder, 6e-4))
    cycle = [partial(step, optimiser, clips, own, *shape) for shape in ((5, 6), (3, 13))]
    fitting.fit(optimiser, cycle, args.seconds)
    fitting.save(vae.to_stored(weights | optimiser.weights()), args.out)


if __name__ == "__main__":
    main()
