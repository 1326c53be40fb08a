"""`quark.torch` in a training loop: fused norms' gradients, class weights and autocast."""

import pytest
import torch
import torch.nn.functional as F
from oracles import BF16, F32, randn

import quark.torch as qt
from quark import InputError


def assert_same_gradients(ours, theirs, tensors):
    def gradients(function):
        leaves = {key: each.clone().requires_grad_() for key, each in tensors.items()}
        results = function(**leaves)
        sum(
            (each * torch.arange(each.shape[-1]).cos()).square().sum() for each in results
        ).backward()
        return {key: each.grad for key, each in leaves.items()}

    torch.testing.assert_close(gradients(ours), gradients(theirs), rtol=1e-3, atol=1e-3)


def by_group(table):
    return table.repeat_interleave(3, 0) if torch.is_tensor(table) else table


@pytest.mark.parametrize(
    ("tables", "centered", "is_compiled"),
    [
        ("", False, False),
        ("weight bias", True, False),
        ("weight gate shift", False, False),
        ("bias gate scale shift", True, True),
    ],
)
def test_residual_norm(tables, centered, is_compiled):
    def theirs(x, residual, weight=1, bias=0, gate=1, scale=0, shift=0):
        h = residual + x * by_group(gate)
        y = (F.layer_norm if centered else F.rms_norm)(h, (40,), eps=1e-6) * weight + bias
        return y * (1 + by_group(scale)) + by_group(shift), h

    def ours(**given):
        return qt.residual_norm(**given, centered=centered)

    shapes = {"x": (6, 40), "residual": (6, 40)}
    shapes |= {key: (40,) if key in ("weight", "bias") else (2, 40) for key in tables.split()}
    assert_same_gradients(
        torch.compile(ours, fullgraph=True, backend="aot_eager") if is_compiled else ours,
        theirs,
        {key: randn(*shape, dtype=F32) for key, shape in shapes.items()},
    )


def test_ada_rmsnorm():
    shapes = {"x": (2, 3, 40), "scale": (2, 1, 40), "shift": (2, 1, 40), "weight": (40,)}
    assert_same_gradients(
        lambda **given: [qt.ada_rmsnorm(**given, activation="silu")],
        lambda x, scale, shift, weight: [
            F.silu(F.rms_norm(x, (40,), weight, 1e-6) * (1 + scale) + shift)
        ],
        {key: randn(*shape, dtype=F32) for key, shape in shapes.items()},
    )


def test_gradients_have_their_operands_types():
    x, residual, gate = randn(4, 16), randn(4, 16, dtype=F32), randn(16)
    leaves = [each.requires_grad_() for each in (x, residual, gate)]
    found = torch.autograd.grad(qt.residual_norm(x, residual, gate=gate)[0][0, 0], leaves)
    assert [each.dtype for each in found] == [BF16, F32, BF16]


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_class_weights(reduction):
    targets, options = (
        torch.tensor([2, -100, 0, 2]),
        {"weight": torch.rand(9), "reduction": reduction},
    )
    assert_same_gradients(
        lambda x: [qt.cross_entropy(x, targets, **options).reshape(-1)],
        lambda x: [F.cross_entropy(x, targets, **options).reshape(-1)],
        {"x": randn(4, 9, dtype=F32)},
    )
    with pytest.raises(InputError, match=r"'weight' must be \[10\]"):
        qt.cross_entropy(randn(4, 10), targets, **options)


@pytest.mark.parametrize("is_compiled", [False, True])
def test_autocast_lowers_gemms_and_leaves_norms(is_compiled):
    def block(x, weight):
        with torch.autocast("cpu", BF16):
            return qt.linear(x, weight=weight), qt.rmsnorm(x)

    x, weight = randn(3, 16, dtype=F32), randn(8, 16, dtype=F32)
    run = torch.compile(block, fullgraph=True, backend="aot_eager") if is_compiled else block
    product, normalised = run(x, weight)
    torch.testing.assert_close(product, qt.linear(x.to(BF16), weight.to(BF16)))
    assert normalised.dtype == qt.linear(x, weight).dtype == F32
