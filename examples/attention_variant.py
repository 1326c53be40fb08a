"""Attention whose scores have a soft cap, over a sliding window."""

import argparse

import numpy as np

import quark.lang as ql
from quark import QuarkTensor
from quark.lang import Tensor


@ql.kernel(q="[B, S, H, D]", k="[B, T, *, D]", v="[B, T, *, D]", out="[B, S, H, D]", dynamic="S T")
def soft_capped(q: Tensor, k: Tensor, v: Tensor, out: Tensor, *, cap: float, window: int) -> None:
    def soft_cap(score: ql.Value, place: ql.ScorePlace) -> ql.Value:
        return cap * ql.tanh(score / cap)

    ql.attention(q, k, v, out, score=soft_cap, causal=True, window=window)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto", help="auto, cuda, metal or sim")
    device = parser.parse_args().device
    inputs = [QuarkTensor.randn(1, 150, 2, 64, dtype="bf16", device=device) for _ in "qkv"]
    out = QuarkTensor.empty(1, 150, 2, 64, device=device)
    soft_capped(*inputs, out, cap=2.0, window=40)

    q, k, v = (each.to_numpy() for each in inputs)
    scores = 2.0 * np.tanh(np.einsum("bshd,bthd->bhst", q, k) / np.sqrt(64) / 2.0)
    age = np.arange(150)[:, None] - np.arange(150)
    weights = np.exp(scores) * ((age >= 0) & (age < 40))
    expected = np.einsum("bhst,bthd->bshd", weights / weights.sum(-1, keepdims=True), v)
    np.testing.assert_allclose(out.to_numpy(), expected, atol=2e-2)
    print(f"soft_capped matches numpy on {out.device}")
