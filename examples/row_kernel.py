"""An RMS norm, written for one row as with numpy."""

import argparse

import numpy as np

import quark.lang as ql
from quark import QuarkTensor


@ql.kernel(x="[M, N]", weight="[N]", out="[M, N]")
def rmsnorm(x: ql.Tensor, weight: ql.Tensor, out: ql.Tensor, eps: ql.Value) -> None:
    def normalise(row: ql.Row) -> None:
        values = row.load(x)
        row.store(out, values * ql.rsqrt(ql.mean(values**2) + eps) * row.load(weight))

    ql.for_each_row(x, normalise)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto", help="auto, cuda, metal or sim")
    device = parser.parse_args().device
    inputs = [QuarkTensor.randn(shape, dtype="bf16", device=device) for shape in [(9, 1000), 1000]]
    out = QuarkTensor.empty(9, 1000, device=device)
    rmsnorm(*inputs, out, 1e-6)

    x, weight = (each.to_numpy() for each in inputs)
    expected = x / np.sqrt(np.mean(x**2, axis=1, keepdims=True) + 1e-6) * weight
    np.testing.assert_allclose(out.to_numpy(), expected, atol=1e-4)
    print(f"rmsnorm matches numpy on {out.device}")
