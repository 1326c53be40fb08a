"""taehv.Taehv over batches of whole clips, differentiable, with the picture channels only.

The encoder's memory is left out (stored as zeros), so a latent depends on its own frames alone.
"""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor

from checkpoint import Shape, Weights, taehv_shapes
from taehv import PRIMING_DECODES

PICTURE_CHANNELS = 24
STORED_SHAPES = taehv_shapes(32, 32, (64, 32, 32, 16))


def trained_shapes() -> dict[str, Shape]:
    shapes = taehv_shapes(PICTURE_CHANNELS, 32, (64, 32, 32, 16))
    for name, shape in shapes.items():
        if name.startswith("encoder") and name.endswith("conv.0.weight"):
            shapes[name] = (shape[0], shape[0], *shape[2:])
    return shapes


def to_stored(weights: Weights) -> Weights:
    stored = {name: torch.zeros(shape) for name, shape in STORED_SHAPES.items()}
    for name, weight in weights.items():
        stored[name][tuple(map(slice, weight.shape))] = weight.detach()
    return stored


def from_stored(stored: Weights) -> Weights:
    return {n: stored[n][tuple(map(slice, s))].contiguous() for n, s in trained_shapes().items()}


def to_planes(frames: Tensor) -> Tensor:
    """uint8 [B, T, 4, H, W, 3] to the pixel-unshuffled [B T 4, 12, H / 2, W / 2] in 0..1."""
    x = frames.flatten(0, 2).unflatten(2, (-1, 2)).unflatten(1, (-1, 2))
    return (x.permute(0, 1, 3, 5, 2, 4).flatten(3).bfloat16() / 255).permute(0, 3, 1, 2)


def _conv(w: Weights, name: str, x: Tensor, stride: int = 1) -> Tensor:
    weight = w[name + ".weight"]
    return F.conv2d(x, weight, w.get(name + ".bias"), stride, weight.shape[-1] // 2)


def _blocks(w: Weights, side: str, first: int, x: Tensor, clips: int) -> Tensor:
    for name in (f"{side}.{index}.conv" for index in range(first, first + 3)):
        h = x
        if side == "decoder":
            now = x.permute(0, 2, 3, 1).unflatten(0, (clips, -1))
            earlier = torch.cat([torch.zeros_like(now[:, :1]), now[:, :-1]], dim=1)
            h = torch.cat([now, earlier], dim=-1).flatten(0, 1).permute(0, 3, 1, 2)
        h = _conv(w, name + ".2", _conv(w, name + ".0", h).relu_()).relu_()
        x = (x + _conv(w, name + ".4", h)).relu_()
    return x


def encode(w: Weights, planes: Tensor, clips: int) -> Tensor:
    """Planes to latents [B, T, C, h, w]."""
    x = _conv(w, "encoder.0", planes).relu_()
    for first, pooled in ((2, 2), (7, 2), (12, 1)):
        x = torch.cat(x.unflatten(0, (-1, pooled)).unbind(1), dim=1)
        x = _conv(w, f"encoder.{first + 1}", _conv(w, f"encoder.{first}.conv", x), stride=2)
        x = _blocks(w, "encoder", first + 2, x, clips)
    return _conv(w, "encoder.17", x).unflatten(0, (clips, -1))


def decode(w: Weights, latents: Tensor) -> Tensor:
    """Latents [B, T, C, h, w] to unclamped planes, primed with each clip's first latent."""
    clips = len(latents)
    x = torch.cat([latents[:, :1]] * PRIMING_DECODES + [latents], dim=1).flatten(0, 1)
    x = (3 * torch.tanh(x / 3)).bfloat16().contiguous(memory_format=torch.channels_last)
    x = _conv(w, "decoder.1", x).relu_()
    for first, grown in ((3, 1), (9, 2), (15, 2)):
        x = _blocks(w, "decoder", first, x, clips).permute(0, 2, 3, 1)
        if first == 15:
            x = x.unflatten(0, (clips, -1))[:, 2 * PRIMING_DECODES :].flatten(0, 1)
        x = F.linear(x, w[f"decoder.{first + 4}.conv.weight"].flatten(1))
        x = torch.stack(x.chunk(grown, dim=-1), dim=1).flatten(0, 1).permute(0, 3, 1, 2)
        x = _conv(w, f"decoder.{first + 5}", F.interpolate(x, scale_factor=2))
    return _conv(w, "decoder.22", x.relu_())


def pixel_loss(decoded: Tensor, planes: Tensor) -> tuple[Tensor, Tensor]:
    """The loss, and the PSNR."""
    error = (decoded - planes).float()
    rms = error.square().mean().sqrt()
    return error.abs().mean() + 0.5 * rms, -20 * rms.detach().log10()
