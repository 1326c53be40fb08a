"""Kernels of `quark.lang`, and eager ops, on torch's tensors."""

import pytest
import torch

import quark.lang as ql
import quark.torch as qt
from quark import InputError
from quark.torch import _eager


@ql.kernel(x="strided [M, N]", out="in_place strided [M, N]")
def scaled(x, out, factor, shift, *, function=abs):
    for i in ql.items(x.shape[0] * x.shape[1]):
        row, column = i // x.shape[1], i % x.shape[1]
        out[row, column] = function(x[row, column]) * factor + shift


def through_kernel(x, shift):
    out = torch.empty_like(x)
    scaled(x + 1, out, 0.5, shift, function=ql.relu)
    return out * 2


@pytest.fixture
def as_on_a_gpu(real_device):
    with qt.simulated():
        yield real_device


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_kernel_compiles(dynamic, real_device):
    torch._dynamo.reset()
    backend = "inductor" if real_device == "cuda" else "aot_eager"
    compiled = torch.compile(through_kernel, fullgraph=True, dynamic=dynamic, backend=backend)
    for rows, shift in (5, 2), (9, 3):
        x = torch.randn(rows, 8, device=real_device)
        torch.testing.assert_close(compiled(x, shift), (x + 1).relu() + 2 * shift)


def test_replays_follow_memory_layouts_and_numbers(as_on_a_gpu):
    whole = torch.randn(6, 12, device=as_on_a_gpu)
    for x in whole[:3, :4], whole[3:, 4:8], whole[:3, 1:5], whole[:4, :3].T:
        for factor in 2.0, 3.0, 2.0:
            out = torch.empty(3, 4, device=as_on_a_gpu)
            scaled(x, out, factor, 1)
            torch.testing.assert_close(out, x.abs() * factor + 1)
            torch.testing.assert_close(
                qt.rmsnorm(x, eps=factor), torch.rms_norm(x, [4], eps=factor)
            )
    assert any(_eager._plans.values())


def test_a_replay_still_checks_overlap(as_on_a_gpu):
    whole = torch.ones(5, 4, device=as_on_a_gpu)
    scaled(whole[:2], whole[2:4], 2.0, 0)
    scaled(whole[:2], whole[:2], 2.0, 0)
    assert whole.sum(1).tolist() == [8, 8, 8, 8, 4]
    with pytest.raises(InputError, match="must not overlap"):
        scaled(whole[:2], whole[1:3], 2.0, 0)


def test_autograd_is_not_misled(as_on_a_gpu):
    weight = torch.ones(2, 4, device=as_on_a_gpu, requires_grad=True)
    other = torch.ones(2, 4, device=as_on_a_gpu)
    with pytest.raises(InputError, match="has no gradient"):
        scaled(weight, other, 2.0, 0)
    for overwrite in (
        lambda: scaled(other + 1, other, 2.0, 0),
        lambda: qt.rmsnorm(other + 1, out=other),
    ):
        loss = (weight * other).sum()
        overwrite()
        with pytest.raises(RuntimeError, match="inplace operation"):
            loss.backward()


def test_ops_take_out(as_on_a_gpu):
    x = torch.randn(4, 8, device=as_on_a_gpu)
    expected = x.softmax(-1)
    for out in torch.empty_like(x), torch.empty(8, 4, device=as_on_a_gpu).T, x:
        assert qt.softmax(x, out=out) is out
        torch.testing.assert_close(out, expected)
    with pytest.raises(InputError, match="'out' must be"):
        qt.softmax(x, out=x[1:])
    with pytest.raises(TypeError, match="x"):
        qt.rmsnorm()


def test_the_simulator_refuses_what_a_gpu_would():
    x = torch.randn(1, 4, 1, 64)
    assert qt.attention(x, x, x).shape == x.shape
    with qt.simulated(), pytest.raises(InputError, match="f16 or bf16"):
        qt.attention(x, x, x)
