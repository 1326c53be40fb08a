"""`quark.torch`: the same trials on torch's own memory, and what torch needs of a custom op."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from conftest import HAS_GPU, run_python
from oracles import TRIALS, check, convert, listed
from torch._subclasses import FakeTensorMode

import quark.torch as qt
from quark import InputError

ROOT = Path(__file__).parents[2]
needs_gpu = pytest.mark.skipif(not (HAS_GPU and torch.cuda.is_available()), reason="no GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def place(request):
    return request.param


def op_for(trial):
    is_packed = trial.op == "nvfp4_linear" and isinstance(trial.arguments["x"], tuple)
    return getattr(torch.ops.quark, "nvfp4_linear_of_nvfp4" if is_packed else trial.op)


def run(trial, prepare):
    return listed(
        op_for(trial)(**{key: convert(value, prepare) for key, value in trial.arguments.items()})
    )


REGISTERED = [name for name, trial in TRIALS.items() if trial.op != "gelu"]


@pytest.mark.parametrize("name", REGISTERED)
def test_matches_torch_and_its_fake(name, place):
    results = run(TRIALS[name], lambda tensor: tensor.to(place))
    check(TRIALS[name], results)
    with FakeTensorMode() as mode:
        fakes = run(TRIALS[name], mode.from_tensor)
    for real, fake in zip(results, fakes, strict=True):
        assert (fake.shape, fake.dtype, fake.is_contiguous()) == (real.shape, real.dtype, True)
        assert real.is_contiguous()


def network(x, weight, bias, targets, ops):
    hidden = ops.layernorm(ops.rmsnorm(x, weight), weight, bias)
    return ops.cross_entropy(hidden + 9 * ops.softmax(hidden), targets)


class Plain:
    rmsnorm = staticmethod(lambda x, w: F.rms_norm(x, x.shape[-1:], w, 1e-6))
    layernorm = staticmethod(lambda x, w, b: F.layer_norm(x, x.shape[-1:], w, b, 1e-6))
    softmax = staticmethod(lambda x: x.softmax(-1))
    cross_entropy = staticmethod(F.cross_entropy)


@pytest.mark.parametrize("is_compiled", [False, True])
def test_gradients(place, is_compiled):
    # Inductor would need seconds of a C++ compiler for the CPU.
    backend = "inductor" if place == "cuda" else "aot_eager"
    ours = (
        torch.compile(network, fullgraph=True, dynamic=True, backend=backend)
        if is_compiled
        else network
    )
    for rows in (5, 9):
        leaves = [
            torch.randn(shape, device=place, requires_grad=True) for shape in ((rows, 77), 77, 77)
        ]
        targets = torch.tensor([3, -100, 76, 0, 8, 1, 1, 2, 3][:rows], device=place)
        found, expected = ours(*leaves, targets, qt), network(*leaves, targets, Plain)
        torch.testing.assert_close(found, expected)
        torch.testing.assert_close(
            torch.autograd.grad(found, leaves),
            torch.autograd.grad(expected, leaves),
            rtol=1e-4,
            atol=1e-5,
        )


def test_compiles_ops_that_write_caches(place):
    def step(packed, keys, values, offset):
        queries = qt.split_qkv_to_cache(packed, 2, 1, keys, values, offset)
        return qt.attention(queries[None], keys[None], values[None], True, lengths=offset + 2)

    packed = torch.randn(2, 128, device=place).bfloat16()
    keys, values = (torch.zeros(8, 1, 32, device=place).bfloat16() for _ in range(2))
    compiled = torch.compile(step, fullgraph=True, backend="aot_eager")
    out = compiled(packed, keys, values, torch.tensor([0], device=place))
    assert torch.equal(values[:2, 0], packed[:, 96:])
    assert torch.equal(out[0, 0, 1], packed[0, 96:])


def test_ops_without_gradients_compile_and_fail_only_going_back():
    block = qt.Fp8Mlp(torch.nn.Linear(32, 16), torch.nn.Linear(16, 32), torch.randn(8, 32))
    x, unit = torch.randn(3, 32, requires_grad=True), torch.ones(1)
    expected = block(x)
    assert torch.equal(block.half()(x), expected)

    def both(x):
        return qt.gated_residuals([block(x)], [x[0]], [x], [None])[0], qt.rmsnorm(x, out_scale=unit)

    for result in torch.compile(both, fullgraph=True, backend="aot_eager")(x)[:1] + both(x):
        with pytest.raises(InputError, match="has no gradient"):
            result.float().sum().backward()


def test_the_fake_of_groups_follows_the_number_of_tokens():
    groups = torch.compile(qt.moe_groups, fullgraph=True, dynamic=True, backend="eager")
    for tokens in (2, 3, 5, 7, 9, 11, 13, 41, 42, 97, 98, 300):
        chosen = torch.zeros(tokens, 2, dtype=torch.int32)
        assert groups(chosen, 4).shape == qt.moe_groups(chosen.to("meta"), 4).shape


def test_strided_rows_are_not_copied(place, monkeypatch):
    made = []
    empty = torch.empty
    monkeypatch.setattr(torch, "empty", lambda *a, **k: made.append(empty(*a, **k)) or made[-1])
    out = qt.rmsnorm(torch.randn(4, 3, 130, device=place)[..., 2:])
    assert [each.data_ptr() for each in made] == [out.data_ptr()]


@needs_gpu
def test_runs_on_the_current_stream_and_in_a_cuda_graph():
    shapes = (40, 64), (8, 64), (8, 32, 64), (8, 64, 32)
    x, *weights = (torch.randn(shape, device="cuda").bfloat16() for shape in shapes)

    def layer():
        return qt.moe(qt.rmsnorm(x * 2), *weights, 2, "balanced") + 1

    expected = layer()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = layer()
    graph.replay()
    assert torch.equal(out, expected)

    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**8)
        x.normal_()
        later = layer()
        graph.replay()
    torch.cuda.synchronize()
    assert torch.equal(out, later)
    assert not torch.equal(out, expected)


def test_refuses_clearly():
    x = torch.zeros(2, 8)
    with pytest.raises(InputError, match="dtype must be .* but is torch.float64"):
        qt.softmax(x.double())
    with pytest.raises(InputError, match="'reduction' must be"):
        qt.cross_entropy(x, torch.zeros(2).long(), reduction="max")


def test_the_fp8_example():
    printed = run_python((ROOT / "examples" / "fp8_mlp.py").read_text())
    assert float(printed.split()[-1]) < 0.08


def test_hugging_face_kernels_loads_the_laid_out_package(tmp_path):
    pytest.importorskip("kernels")
    subprocess.run([sys.executable, ROOT / "tools" / "lay_out_kernels.py", tmp_path], check=True)
    code = f"""
import pathlib, sys, kernels, torch
ops = kernels.get_local_kernel(pathlib.Path({str(tmp_path)!r}))
assert sys.modules["quark"].__file__.startswith({str(tmp_path)!r})
print(ops.softmax(torch.zeros(4)).tolist())
"""
    assert run_python(code, PYTHONPATH="") == "[0.25, 0.25, 0.25, 0.25]"
