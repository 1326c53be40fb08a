"""A GEMM whose epilogue adds a bias, applies SiLU and adds a residual."""

import argparse

import numpy as np

import quark.lang as ql
from quark import QuarkTensor
from quark.lang import Tensor


@ql.kernel(x="[M, K]", weight="[N, K]", bias="[N]", residual="[M, N]", out="[M, N]")
def silu_linear(x: Tensor, weight: Tensor, bias: Tensor, residual: Tensor, out: Tensor) -> None:
    def epilogue(sums: ql.Value, tile: ql.Tile) -> None:
        tile.store(out, ql.silu(sums + tile.load(bias)) + tile.load(residual))

    ql.gemm(x, weight, epilogue)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto", help="auto, cuda, metal or sim")
    device = parser.parse_args().device
    shapes = [(100, 256), (136, 256), (136,), (100, 136)]
    inputs = [QuarkTensor.randn(shape, dtype="bf16", device=device) for shape in shapes]
    out = QuarkTensor.empty(100, 136, device=device)
    silu_linear(*inputs, out)

    x, weight, bias, residual = (each.to_numpy() for each in inputs)
    hidden = x @ weight.T + bias
    expected = hidden * (1 + np.tanh(hidden / 2)) / 2 + residual
    np.testing.assert_allclose(out.to_numpy(), expected, atol=1e-3)
    print(f"silu_linear matches numpy on {out.device}")
