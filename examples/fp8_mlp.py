"""Swaps a `Linear, GELU, Linear` block for quark's fp8 one. A GPU must be sm_89 or newer."""

import torch
from torch import nn

import quark.torch

device = "cuda" if torch.cuda.is_available() else "cpu"
block = nn.Sequential(nn.Linear(512, 2048), nn.GELU("tanh"), nn.Linear(2048, 512))
block = block.to(device, torch.bfloat16)
sample, x = torch.randn(2, 64, 512, device=device, dtype=torch.bfloat16)

# The sample's activations set the scales.
fp8_block = quark.torch.Fp8Mlp(block[0], block[2], sample)

with torch.no_grad():
    expected = block(x).float()
    print(f"relative error {(fp8_block(x) - expected).norm() / expected.norm():.3f}")
