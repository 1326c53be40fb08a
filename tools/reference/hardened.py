"""Synthetic weights with the awkward statistics of trained transformers, and a yardstick for them.

    python3 tools/reference/hardened.py --device cuda --quant bf16 fp8 int8

Each kind prints one JSON line: the error of each mode of the installed `quark`, and of three
schemes in PyTorch that round the linear layers only. `rows:fp8` and `rows:int8` take a scale from
the data for each row. `rotated:int8` equalises the columns and then rotates them. An error is the
relative L2 distance from the f32 reference of what a step adds to its noise.
"""

from __future__ import annotations

import argparse
import json
import math
import tempfile
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path

import torch
import torch.nn.functional as F
import yaml
from safetensors.torch import save_file
from torch import Tensor

from checkpoint import Config, Weights, dit_shapes, synthesize, taehv_shapes, uniform
from dit import Control, Dit, fourier_features
from golden import case_control, case_input, relative_error

READERS = {
    "attn_cond_head": ("attn.q_proj", "attn.k_proj", "attn.v_proj"),
    "mlp_cond_head": ("dit_mlp.fc1",),
}
LINEAR = ("_proj.weight", "dit_mlp.fc1.weight", "dit_mlp.fc2.weight", "fc1_x.weight",
          "ctrl_mlpfusion.fc2.weight")  # fmt: skip
SCHEMES = ("rows:fp8", "rows:int8", "rotated:int8")
COMMITTED_FRAMES = 5
TURNING = Control(frozenset({87}), mouse=(240.0, -35.0))


class Surgery:
    """Edits f32 weights in place."""

    def __init__(self, cfg: Config, seed: int, device: str) -> None:
        self.cfg, self.seed, self.device = cfg, seed, device
        self.w = {k: v.float() for k, v in synthesize(dit_shapes(cfg), seed, device).items()}
        features = torch.stack([fourier_features(s) for s in cfg.scheduler_sigmas]).to(device)
        fc1, fc2 = (self.w[f"denoise_step_emb.mlp.fc{n}.weight"] for n in (1, 2))
        self.noise = F.silu(features @ fc1.T) @ fc2.T
        self.blocks = [f"transformer.blocks.{layer}." for layer in range(cfg.n_layers)]

    def pick(self, name: str, count: int, among: int) -> Tensor:
        return uniform(name, (among,), self.seed, self.device).topk(count).indices

    def multiply_gain(self, rows: Tensor, inputs: Tensor, factors: Tensor) -> None:
        """Multiplies the `1 + s` that `rows` make of `inputs`, at every noise level."""
        one = torch.linalg.pinv(inputs.double()).sum(dim=1).float()
        rows.mul_(factors[:, None]).add_((factors - 1)[:, None] * one)

    def multiply_block_gain(self, block: str, head: str, factors: Tensor) -> None:
        inputs = F.silu(self.noise + self.w[f"{block}{head}.bias_in"])
        self.multiply_gain(self.w[f"{block}{head}.cond_proj.0.weight"], inputs, factors)

    def heavy_tails(self) -> None:
        """Weights with a kurtosis of about 30, where uniform ones have 1.8."""
        for name, weight in self.w.items():
            if name.endswith(LINEAR):
                spread = uniform("tail." + name, tuple(weight.shape), self.seed, self.device)
                weight *= (2**0.5 * spread.clamp(min=-1 + 1e-7).erfinv() * 0.84 - 0.84**2).exp()

    def loud_inputs(self, factor: float) -> None:
        """A few channels of each norm's result are loud. The model computes what it did before."""
        factors = torch.ones(self.cfg.d_model, device=self.device)
        factors[self.pick("inputs", self.cfg.d_model // 64, self.cfg.d_model)] = factor
        for block in self.blocks:
            for head, readers in READERS.items():
                self.multiply_block_gain(block, head, factors)
                self.w[f"{block}{head}.cond_proj.1.weight"] *= factors[:, None]
                for reader in readers:
                    self.w[f"{block}{reader}.weight"] /= factors

    def loud_neurons(self, factor: float) -> None:
        """A few hidden channels of each MLP, and a few channels of the values, are loud."""
        cfg = self.cfg
        values = self.pick("values", cfg.n_kv_heads, cfg.n_kv_heads * cfg.d_head)
        factors = torch.ones(cfg.n_kv_heads * cfg.d_head, device=self.device)
        factors[values] = factor
        group = cfg.n_heads // cfg.n_kv_heads
        by_query = factors.view(cfg.n_kv_heads, -1).repeat_interleave(group, dim=0).flatten()
        for block in self.blocks:
            hidden = cfg.d_model * cfg.mlp_ratio
            neurons = self.pick(block + "neurons", hidden // 64, hidden)
            self.w[block + "dit_mlp.fc1.weight"][neurons] *= factor
            self.w[block + "dit_mlp.fc2.weight"][:, neurons] /= factor
            self.w[block + "attn.v_proj.weight"] *= factors[:, None]
            self.w[block + "attn.out_proj.weight"] /= by_query

    def massive_stream(self, factor: float) -> None:
        """Eight channels of the residual stream dwarf the rest, which the gains then restore."""
        d = self.cfg.d_model
        channels = self.pick("stream", 8, d)
        self.w["patchify.weight"][channels] *= factor
        factors = torch.full((d,), math.hypot(1, factor * math.sqrt(8 / d)), device=self.device)
        factors[channels] = 1
        for block in self.blocks:
            self.w[block + "dit_mlp.fc2.weight"][channels] *= factor / 4
            for head in READERS:
                self.multiply_block_gain(block, head, factors)
            if (name := block + "ctrl_mlpfusion.fc1_x.weight") in self.w:
                self.w[name] *= factors
        factors[channels] = 0
        self.multiply_gain(self.w["out_norm.fc.weight"][:d], F.silu(self.noise), factors)

    def peaked_attention(self) -> None:
        """Queries resemble their keys and share an offset with them, and attention counts more."""
        cfg = self.cfg
        group = cfg.n_heads // cfg.n_kv_heads
        for block in self.blocks:
            keys = self.w[block + "attn.k_proj.weight"]
            keys[cfg.d_head - 1 :: cfg.d_head] *= 8
            tied = keys.unflatten(0, (-1, cfg.d_head)).repeat_interleave(group, dim=0).flatten(0, 1)
            self.w[block + "attn.q_proj.weight"].mul_(0.5).add_(tied)
            self.w[block + "attn.out_proj.weight"] *= 4

    def pruned(self) -> None:
        """Whole rows and columns are zero, and some neurons that nothing reads are very loud."""
        hidden = self.cfg.d_model * self.cfg.mlp_ratio
        for block in self.blocks:
            up, down = (self.w[f"{block}dit_mlp.fc{n}.weight"] for n in (1, 2))
            unread = self.pick(block + "unread", hidden // 8, hidden)
            up[unread] *= 1024
            down[:, unread] = 0
            up[self.pick(block + "silent", hidden // 8, hidden)] = 0
            self.w[block + "attn.out_proj.weight"][:, : self.cfg.d_head] = 0

    def lone_row(self) -> None:
        """One row of each MLP's output is huge and sparse, and its gate makes up for that."""
        for block in self.blocks:
            down = self.w[block + "dit_mlp.fc2.weight"]
            down[0, ::8] *= 4096
            self.w[block + "mlp_cond_head.cond_proj.2.weight"][0] /= 1024

    def spiking_neurons(self) -> None:
        """A few hidden channels are loud and no weight makes up for it, which equalising misses."""
        hidden = self.cfg.d_model * self.cfg.mlp_ratio
        for block in self.blocks:
            self.w[block + "dit_mlp.fc1.weight"][self.pick(block + "spikes", 2, hidden)] *= 64

    def shared_mean(self) -> None:
        """The stream's channels all share an offset, which a rotation could gather in one."""
        patchify = self.w["patchify.weight"]
        patchify += 4 * patchify[:1]

    def everything(self) -> None:
        self.heavy_tails()
        self.peaked_attention()
        self.loud_neurons(32)
        self.loud_inputs(32)
        self.massive_stream(1024)

    def weights(self) -> Weights:
        """Modulation stays in f32, since a large gain is a difference of large terms."""
        exact = ("cond_proj.0.weight", "out_norm.fc.weight")
        return {k: v if k.endswith(exact) else v.bfloat16() for k, v in self.w.items()}


KINDS: dict[str, Callable[[Surgery], None]] = {
    "plain": lambda s: None,
    "heavy-tails": Surgery.heavy_tails,
    "peaked-attention": Surgery.peaked_attention,
    "loud-inputs": lambda s: s.loud_inputs(64),
    "loud-neurons": lambda s: s.loud_neurons(64),
    "massive-1e2": lambda s: s.massive_stream(128),
    "massive-1e3": lambda s: s.massive_stream(1024),
    "massive-1e4": lambda s: s.massive_stream(8192),
    "pruned": Surgery.pruned,
    "lone-row": Surgery.lone_row,
    "spiking-neurons": Surgery.spiking_neurons,
    "shared-mean": Surgery.shared_mean,
    "everything": Surgery.everything,
}


def round_rows(x: Tensor, dtype: str) -> Tensor:
    largest = 448 if dtype == "fp8" else 127
    scale = x.abs().amax(dim=-1, keepdim=True).clamp(min=1e-30) / largest
    scaled = (x / scale).clamp(-largest, largest)
    return (scaled.to(torch.float8_e4m3fn).float() if dtype == "fp8" else scaled.round()) * scale


def rotate_groups(x: Tensor, size: int = 64) -> Tensor:
    """Multiplies each group of columns by an orthogonal Hadamard matrix with fixed random signs."""
    matrix = uniform("signs", (size, 1), 0).sign() / math.sqrt(size)
    hadamard = torch.ones(1, 1)
    while len(hadamard) < size:
        hadamard = torch.kron(hadamard, torch.tensor([[1.0, 1.0], [1.0, -1.0]]))
    return (x.unflatten(-1, (-1, size)) @ (matrix * hadamard).to(x.device)).flatten(-2)


class RoundedLinear:
    """Stands in for a weight in `x @ weight.T`."""

    def __init__(self, weight: Tensor, scheme: str) -> None:
        kind, self.dtype = scheme.split(":")
        self.T = self
        self.norms = weight.norm(dim=0).clamp(min=1e-12) if kind == "rotated" else None
        if self.norms is not None:
            weight = rotate_groups(weight / self.norms)
        self.weight = round_rows(weight, self.dtype)

    def to(self, _: torch.dtype) -> RoundedLinear:
        return self

    def __rmatmul__(self, x: Tensor) -> Tensor:
        if self.norms is None:
            return round_rows(x, self.dtype) @ self.weight.T
        blocks = rotate_groups(x * self.norms).unflatten(-1, (-1, 128))
        return round_rows(blocks, self.dtype).flatten(-2) @ self.weight.T


def play_oracle(cfg: Config, weights: Weights, seed: int, scheme: str | None = None) -> Tensor:
    dit = Dit(cfg, weights)
    if scheme:
        dit.w |= {k: RoundedLinear(v, scheme) for k, v in dit.w.items() if k.endswith(LINEAR)}
    for frame in range(COMMITTED_FRAMES):
        dit.commit(case_input("latent", frame, cfg.latent_shape, seed), case_control(frame))
    noise = case_input("noise", 0, cfg.latent_shape, seed)
    return dit.generate(noise, TURNING).cpu() - noise


def play_quark(cfg: Config, folder: Path, seed: int, device: str, quant: str) -> Tensor:
    import quark

    def as_input(control: Control) -> quark.CtrlInput:
        return quark.CtrlInput(set(control.button), control.mouse, control.scroll_wheel)

    engine = quark.Engine(str(folder), device=device, quant=quant)
    for frame in range(COMMITTED_FRAMES):
        latent = case_input("latent", frame, cfg.latent_shape, seed).float().numpy()
        engine.append_latent(latent, as_input(case_control(frame)))
    noise = case_input("noise", 0, cfg.latent_shape, seed).float()
    try:
        latent = engine.gen_frame(as_input(TURNING), False, noise.numpy())
    except quark.NonFiniteError:
        return noise * math.nan
    return torch.from_numpy(latent) - noise


def write_model(cfg: Config, weights: Weights, folder: Path) -> None:
    keys = {k: list(v) if isinstance(v, tuple) else v for k, v in asdict(cfg).items()}
    (folder / "vae").mkdir(parents=True, exist_ok=True)
    keys |= {"model_type": "waypoint-1.5", "taehv_ae": True}
    (folder / "config.yaml").write_text(yaml.safe_dump(keys))
    save_file({k: v.cpu() for k, v in weights.items()}, folder / "model.safetensors")
    narrow = synthesize(taehv_shapes(cfg.channels, 16, (16, 16, 16, 16)), seed=1)
    save_file(narrow, folder / "vae" / "diffusion_pytorch_model.safetensors")


def config_of(d_model: int, layers: int) -> Config:
    heads = d_model // 64
    cfg = replace(Config(), d_model=d_model, n_heads=heads, n_kv_heads=heads // 2)
    return replace(cfg, n_layers=layers, height=8, width=16)


def measure(cfg: Config, kind: str, seed: int, device: str, quants: list[str]) -> dict[str, float]:
    """The error of each of `SCHEMES`, and of each of `quants` on quark's `device`."""
    torch.backends.cudnn.allow_tf32 = False
    surgery = Surgery(cfg, seed, "cuda" if torch.cuda.is_available() else "cpu")
    KINDS[kind](surgery)
    weights = surgery.weights()
    results = {scheme: play_oracle(cfg, weights, seed, scheme) for scheme in SCHEMES}
    with tempfile.TemporaryDirectory() as folder:
        write_model(cfg, weights, Path(folder))
        results |= {quant: play_quark(cfg, Path(folder), seed, device, quant) for quant in quants}
    expected = play_oracle(cfg, weights, seed)
    return {name: relative_error(result, expected) for name, result in results.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kind", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--quant", nargs="*", default=["bf16", "fp8", "int8"])
    parser.add_argument("--device", default="cuda", help="quark's: cuda, sim or cpu")
    parser.add_argument("--d-model", type=int, default=2048)
    parser.add_argument("--layers", type=int, default=8)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    cfg = config_of(args.d_model, args.layers)
    for kind in args.kind:
        errors = measure(cfg, kind, args.seed, args.device, args.quant)
        rounded = {name: float(f"{error:.2g}") for name, error in errors.items()}
        print(json.dumps({"kind": kind} | rounded), flush=True)


if __name__ == "__main__":
    main()
