"""dit.Dit over batches of whole clips, differentiable: all commits and denoising passes at once.

cond_proj and bias_in are tied, and the control has six inputs; to_stored spells them out.
"""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention.flex_attention import BlockMask, create_block_mask, flex_attention

import scene
from checkpoint import Config, Shape, Weights, dit_shapes
from clips import LENGTH
from dit import fourier_features, rms_norm, rope_angles, through_bf16

CONFIG = Config.load(scene.DEMO / "config.yaml")
CONTROL = "ctrl_emb.mlp.fc1.weight"
COLUMNS = [0, 1] + [2 + key for key, _ in scene.KEYS]
ARROW_COLUMNS = [2 + arrow for _, arrow in scene.KEYS]


def trained_shapes() -> dict[str, Shape]:
    shapes = {
        name: shape
        for name, shape in dit_shapes(CONFIG).items()
        if not (".cond_proj." in name and ".blocks.0." not in name)
        and not name.endswith("attn_cond_head.bias_in")
    }
    return shapes | {CONTROL: (shapes[CONTROL][0], len(COLUMNS))}


def to_stored(weights: Weights) -> Weights:
    control = weights[CONTROL].new_zeros(dit_shapes(CONFIG)[CONTROL])
    control[:, COLUMNS] = weights[CONTROL].detach()
    control[:, ARROW_COLUMNS] = weights[CONTROL][:, 2:].detach()
    twins = {n.replace("mlp_cond", "attn_cond"): w for n, w in weights.items() if "bias_in" in n}
    return weights | twins | {CONTROL: control}


def from_stored(stored: Weights) -> Weights:
    return {n: stored[n] for n in trained_shapes()} | {CONTROL: stored[CONTROL][:, COLUMNS]}


def _modulate(x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    return rms_norm(x) * (1 + scale) + shift


def _heads(x: Tensor) -> Tensor:
    return torch.unflatten(x.flatten(1, 2), -1, (-1, 64)).transpose(1, 2)


def _rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """dit.rotate without its reordering, which attention cannot see."""
    x = rms_norm(x.float())
    return (x * cos + torch.unflatten(x, -1, (-1, 2)).flip(-1).flatten(-2) * sin).bfloat16()


@torch.compile(dynamic=False)
def _project(
    x: Tensor, mod: Tensor, weights: list[Tensor], cos: Tensor, sin: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    qkv = F.linear(_modulate(x, mod[0], mod[1]).bfloat16(), torch.cat(weights))
    q, k, v = map(_heads, qkv.split_with_sizes([len(weight) for weight in weights], dim=-1))
    return _rotate(q, cos, sin), _rotate(k, cos, sin), v.contiguous()


@torch.compile(dynamic=False)
def _attend(q: Tensor, k: Tensor, v: Tensor, mask: BlockMask | Tensor) -> Tensor:
    if isinstance(mask, Tensor):
        return F.scaled_dot_product_attention(q, k, v, mask, enable_gqa=True)
    return flex_attention(q, k, v, block_mask=mask, enable_gqa=True)


@torch.compile(dynamic=False)
def _finish(
    x: Tensor, attended: Tensor, mod: Tensor, weights: list[Tensor], ctrl: Tensor | None
) -> Tensor:
    out, fc1, fc2, *fusion = weights
    x = x + mod[2] * F.linear(attended.transpose(1, 2).reshape(x.shape), out)
    if ctrl is not None:
        h = F.linear(rms_norm(x).bfloat16(), fusion[0]) + F.linear(ctrl, fusion[1])
        x = x + F.linear(F.silu(h), fusion[2])
    h = F.silu(F.linear(_modulate(x, mod[3], mod[4]).bfloat16(), fc1))
    return x + mod[5] * F.linear(h, fc2)


@torch.compile(dynamic=False)
def _unpatchify(x: Tensor, mod: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    h = F.silu(_modulate(x[:, LENGTH:], *mod.chunk(2, dim=-1)))
    return (h.bfloat16() @ weight.flatten(1)).float() + bias[:, None].expand(-1, 4).flatten()


def _mask(layer: int, frames: list[int]) -> BlockMask | Tensor:
    sees = torch.eye(len(frames), dtype=torch.bool)
    for slot, frame in enumerate(frames):
        sees[slot, CONFIG.visible_frames(layer, frame)] = True
    if not sees.is_cuda:
        return sees.repeat_interleave(128, 0).repeat_interleave(128, 1)
    size = 128 * len(frames)
    return create_block_mask(lambda b, h, q, k: sees[q // 128, k // 128], None, None, size, size)


class BatchedDit:
    """Slots 0..LENGTH-1 commit frames 0..LENGTH-1, and the rest denoise frames 1..LENGTH."""

    def __init__(self) -> None:
        frames = [*range(LENGTH), *range(1, LENGTH + 1)]
        angles = torch.cat([rope_angles(CONFIG, frame) for frame in frames])
        self.cos = angles.cos().repeat_interleave(2, dim=-1)
        self.sin = torch.stack([-angles.sin(), angles.sin()], dim=-1).flatten(1)
        self.masks = [_mask(layer, frames) for layer in range(CONFIG.n_layers)]
        self.sigmas = through_bf16(torch.tensor(CONFIG.scheduler_sigmas))
        self.fourier = torch.stack([fourier_features(s) for s in CONFIG.scheduler_sigmas])

    def velocity(
        self, w: Weights, context: Tensor, noisy: Tensor, stage: Tensor, actions: Tensor
    ) -> Tensor:
        """Tokens are [B, LENGTH, 128, 128]; stage [B, LENGTH] indexes the sigmas.

        actions [B, 2 LENGTH, 6] are the context frames' and then the noisy frames'.
        """

        def mlp(name: str, x: Tensor) -> Tensor:
            return F.silu(x @ w[name + ".fc1.weight"].float().T) @ w[name + ".fc2.weight"].float().T

        blocks = [f"transformer.blocks.{layer}." for layer in range(CONFIG.n_layers)]
        stage = F.pad(stage, (LENGTH, 0), value=len(self.sigmas) - 1)
        choice = (stage[..., None, None] == torch.arange(len(self.sigmas))).float()
        noise = mlp("denoise_step_emb.mlp", self.fourier)
        biases = torch.stack([w[p + "mlp_cond_head.bias_in"] for p in blocks])
        heads = [f"{h}_cond_head.cond_proj.{j}.weight" for h in ("attn", "mlp") for j in range(3)]
        cond_proj = torch.stack([w[blocks[0] + name] for name in heads]).float()
        table = torch.einsum("lsd,jed->ljse", F.silu(noise + biases[:, None]), cond_proj)
        mods = torch.einsum("btus,ljse->ljbtue", choice, table).contiguous().unbind()
        ctrl = rms_norm(mlp("ctrl_emb.mlp", through_bf16(actions[:, :, None]))).bfloat16()

        tokens = torch.cat([context.bfloat16(), noisy.bfloat16()], dim=1)
        x = F.linear(tokens, w["patchify.weight"].flatten(1)).float()
        for layer, (p, mod) in enumerate(zip(blocks, mods)):
            projections = [w[f"{p}attn.{n}_proj.weight"] for n in "qkv"]
            q, k, v = _project(x, mod, projections, self.cos, self.sin)
            if layer == 0:
                first_values = v
            else:
                v = v + w[p + "attn.v_lamb"] * (first_values - v)
            names = ["attn.out_proj", "dit_mlp.fc1", "dit_mlp.fc2"]
            steered = layer % CONFIG.ctrl_conditioning_period == 0
            names += [f"ctrl_mlpfusion.{n}" for n in ("fc1_x", "fc1_c", "fc2") if steered]
            attended, rest = (
                _attend(q, k, v, self.masks[layer]),
                [w[f"{p}{n}.weight"] for n in names],
            )
            x = _finish(x, attended, mod, rest, ctrl if steered else None)
        mod = choice[:, LENGTH:] @ (F.silu(noise) @ w["out_norm.fc.weight"].float().T)
        return _unpatchify(x, mod, w["unpatchify.weight"], w["unpatchify.bias"])

    def generate(self, w: Weights, context: Tensor, actions: Tensor) -> Tensor:
        """The sampler's frames 1..LENGTH, each one following the given context."""
        x, actions = torch.randn(context.shape), torch.cat([actions[:, :-1], actions[:, 1:]], dim=1)
        for index, step in enumerate(self.sigmas.diff()):
            stage = torch.full(x.shape[:2], index)
            x = x + step * self.velocity(w, context, x, stage, actions).detach()
        return x
