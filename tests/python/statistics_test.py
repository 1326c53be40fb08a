"""Sums, means and maxima that f32 or the tensor cores would round too coarsely."""

import pytest
import torch
import torch.nn.functional as F
from library_test import run
from oracles import BF16, E4M3, F16, F32, randn


def assert_near(found, expected, tolerance):
    assert (found.double() - expected).norm() <= tolerance * expected.norm()


def far_from_zero(offset, *shape):
    """Small multiples of f32's spacing there, or none in the first row, and those plus `offset`."""
    level = torch.tensor(offset)
    spacing = max(float(level.abs().nextafter(2 * level.abs()) - level.abs()), 0.25)
    steps = torch.randint(-3, 4, shape).double() * spacing
    steps[0] = 0
    return steps, (steps + level).float()


@pytest.mark.parametrize("offset", [1e4, 1e8, -1e9, 1e30])
def test_softmax_and_cross_entropy_ignore_an_offset(device, offset):
    steps, logits = far_from_zero(offset, 3, 1000)
    targets, weights = torch.tensor([4, 0, 999]), torch.tensor([1.0, 2, -1])
    chances = steps.softmax(1)
    assert_near(run("softmax", device, logits)[0], chances, 1e-5)
    losses, log_sums = run("cross_entropy_with_log_sums", device, logits, targets)
    assert_near(losses, F.cross_entropy(steps, targets, reduction="none"), 1e-5)
    (gradient,) = run("cross_entropy_backward", device, weights, logits, targets, log_sums)
    assert_near(gradient, (chances - F.one_hot(targets, 1000)) * weights[:, None], 1e-5)


@pytest.mark.parametrize("offset", [1000.1, 1e8, 123456789.0, -1e12])
def test_layernorm_ignores_an_offset(device, offset):
    steps, x = far_from_zero(offset, 4, 1000)
    weight, bias, dy = randn(1000, dtype=F32), randn(1000, dtype=F32), randn(4, 1000, dtype=F32)
    leaves = [each.double().requires_grad_() for each in (steps, weight, bias)]
    expected = F.layer_norm(leaves[0], (1000,), *leaves[1:], 1e-6)
    assert_near(run("layernorm", device, x, weight, bias)[0], expected, 1e-5)
    found = run("norm_backward", device, dy, x, weight, bias, centered=True)
    for_x, *others = torch.autograd.grad(expected, leaves, dy.double())
    for ours, theirs in zip([*found[0], *found[1:]], [*for_x, *others]):
        assert_near(ours, theirs, 1e-5)


def test_squares_that_overflow_give_nan_and_not_zeros(device):
    x = randn(2, 96) * torch.tensor([[1e17], [1e25]], dtype=BF16)
    for out in (
        run("rmsnorm", device, x)[0],
        run("layernorm", device, x)[0],
        run("norm_backward", device, x.sign(), x, x[0].sign(), x[0].sign())[0],
        run("split_qkv", device, x, 1, 1, query_weight=x[0, :32].sign())[0],
    ):
        assert out[0].isfinite().all() and out[0].any() and out[1].isnan().all()


@pytest.mark.parametrize(("tokens", "count"), [(1, 600), (64, 130)])
@pytest.mark.parametrize(("dtype", "root"), [(BF16, 2.0**11), (F16, 60000.0)])
def test_attention_ignores_an_offset(device, tokens, count, dtype, root):
    """Channel 0 adds root² to each score. Where f32 has room beside that, channel 1 adds 0 or 4."""
    q, k, v = torch.zeros(1, tokens, 1, 64), torch.zeros(1, count, 1, 64), randn(1, count, 1, 64)
    q[..., 0] = k[..., 0] = root
    q[..., 1], k[:, count // 3 :, :, 1] = 1, 4 * (root < 2**12)
    v[:, count // 3 :] += 2
    expected = (k[0, :, 0, 1].double() / 8).softmax(0) @ v[0, :, 0].double()
    (found,) = run("attention", device, q.to(dtype), k.to(dtype), v.to(dtype))
    assert_near(found[0, :, 0], expected.expand(tokens, 64), 4e-3)


@pytest.mark.parametrize("dtype", [BF16, E4M3])
@pytest.mark.parametrize("sign", [1, -1])
def test_frame_attention_takes_any_scores(device, dtype, sign):
    q, (k, v) = randn(16, 64), randn(2, 3, 1, 16, 64)
    q[:, 0], k[..., 0] = 32 * sign, 32
    q, k, v = (each.to(dtype) for each in (q, k, v))
    expected = (q.double() @ k[1:].double().view(32, 64).T / 8).softmax(1) @ v[1:].double().view(
        32, 64
    )
    assert_near(run("owl_attn", device, q, k, v, torch.tensor([[2, 1, 2]]))[0], expected, 6e-3)


@pytest.mark.parametrize("op", ["linear", "gemm", "mlp", "moe_inproj", "experts"])
def test_long_fp8_sums_of_one_sign(device, op):
    x, w = ((torch.rand(rows, 8192) + 0.5).to(E4M3) for rows in (2, 16))
    expected = x.double() @ w.double().T
    chosen, identity = torch.zeros(2, 1, dtype=torch.int32), torch.eye(16).to(E4M3)
    # The hidden layer is the product less its right value, so e4m3 has room for the error.
    bias = -expected[0].float()
    layer = {"activation": None, "up_bias": bias, "down_bias": -bias}
    (groups,) = run("moe_groups", device, chosen, 1)
    args, options = {
        "linear": ((x, w), {}),
        "gemm": ((x, w), {}),
        "mlp": ((x, w, identity), layer),
        "moe_inproj": ((x, w[None], groups.int(), 1, None), {}),
        "experts": ((x, chosen, torch.ones(2, 1), w[None], identity[None]), layer),
    }[op]
    assert_near(run(op, device, *args, **options)[0], expected, 4e-3)
    if device == "sim":
        assert (run(op, device, *args, **options, fast_accum=True)[0] < 0.98 * expected).all()
