"""`quark.torch`: the same trials on torch's own memory, and what torch needs of a custom op."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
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


@pytest.mark.parametrize("uses", [(1, 0), (0, 1), (1, 0.3)])
def test_log_sums_have_a_gradient(place, uses):
    logits = torch.randn(4, 50, device=place, requires_grad=True)
    targets = torch.tensor([3, -100, 49, 0], device=place)

    def gradient(losses, log_sums):
        parts = [use * part.sum() for use, part in zip(uses, (losses, log_sums**2)) if use]
        return torch.autograd.grad(sum(parts), logits)

    torch.testing.assert_close(
        gradient(*qt.cross_entropy_with_log_sums(logits, targets, -100)),
        gradient(F.cross_entropy(logits, targets, reduction="none"), logits.logsumexp(1)),
    )


@pytest.mark.parametrize("norm", ["rmsnorm", "layernorm"])
@pytest.mark.parametrize(
    ("shape", "weight", "bias"),
    [
        ((2, 3, 4, 8), (4, 8), (8,)),
        ((2, 3, 4, 8), (2, 1, 4, 8), (3, 1, 8)),
        ((2, 3, 8), (1, 1, 8), (2, 3, 8)),
        ((6, 8), (2, 8), (3, 8)),
        ((0, 4, 8), (4, 8), (4, 8)),
    ],
)
def test_gradients_of_tables_with_several_rows(place, norm, shape, weight, bias):
    leaves = [torch.randn(each, device=place, requires_grad=True) for each in (shape, weight, bias)]
    x, *tables = leaves
    if len(shape) == 2:
        tables = [each.repeat_interleave(len(x) // len(each), 0) for each in tables]
    centered = x - x.mean(-1, keepdim=True) if norm == "layernorm" else x
    expected, dy = Plain.rmsnorm(centered, None) * tables[0] + tables[1], torch.randn_like(x)
    torch.testing.assert_close(
        torch.autograd.grad(getattr(qt, norm)(*leaves), leaves, dy),
        torch.autograd.grad(expected, leaves, dy),
        rtol=1e-4,
        atol=1e-5,
    )


DIFFERENTIABLE = (
    "ada_rmsnorm",
    "residual_norm",
    "rmsnorm",
    "layernorm",
    "softmax",
    "cross_entropy_with_log_sums",
)


@pytest.mark.parametrize("name", [name for name in REGISTERED if name.endswith("ragged")])
def test_no_output_drops_its_gradient_in_silence(name):
    trial, leaves = TRIALS[name], []

    def leaf(tensor):
        if not tensor.is_floating_point():
            return tensor
        leaves.append(tensor.detach().requires_grad_())
        return leaves[-1]

    for result in filter(torch.is_floating_point, run(trial, leaf)):
        total = result.float().square().sum()
        if trial.op in DIFFERENTIABLE and "out_scale" not in trial.arguments:
            first = torch.autograd.grad(total, leaves, create_graph=True)
            total = sum(each.float().sum() for each in first)
        with pytest.raises(InputError, match="has no gradient"):
            total.backward(retain_graph=True)


def test_forward_mode_is_refused():
    x = torch.randn(2, 8)
    with pytest.raises(InputError, match="forward-mode"):
        torch.func.jvp(qt.softmax, (x,), (x,))
    with pytest.raises(Exception, match="forward-mode"):
        torch.compile(lambda x: torch.func.jvp(qt.softmax, (x,), (x,)), backend="aot_eager")(x)


def test_an_expert_that_does_not_exist_gives_nan(place):
    x, weight = torch.ones(3, 32, device=place).bfloat16(), torch.ones(2, 32, 32, device=place)
    groups = qt.moe_groups(torch.tensor([[0], [5], [1]], device=place), 2)
    hidden = qt.moe_inproj(x, weight.bfloat16(), groups, 1, None)
    assert hidden[1].isnan().all() and (hidden[::2] == 32).all()


def test_an_index_past_32_bits_is_not_a_small_one(place):
    targets = torch.tensor([2**32 + 3, 2**32 - 100, -(2**32)], device=place)
    assert (
        qt.cross_entropy(torch.zeros(3, 8, device=place), targets, reduction="none").isnan().all()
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


@pytest.mark.parametrize("is_compiled", [False, True])
@pytest.mark.parametrize("writer", ["split_qkv_to_cache", "kv_cache_update", "torch.ops"])
def test_a_gradient_through_a_cache_is_refused(place, writer, is_compiled):
    def step(x, keys, values, index):
        if writer == "kv_cache_update":
            qt.kv_cache_update(x[:, :32], x[:, 64:], keys, values, index)
        elif writer == "torch.ops":
            torch.ops.quark.kv_cache_update(x[:, :32], x[:, 64:], keys, values, index)
        else:
            qt.split_qkv_to_cache(x, 1, 1, keys[0, 0, :, None], values[0, 0, :, None], index)
        return values.sum() + x.sum()

    x = torch.randn(2, 96, device=place, requires_grad=True)
    keys, values = (torch.zeros(1, 1, 2, 32, device=place) for _ in range(2))
    step = torch.compile(step, fullgraph=True, backend="aot_eager") if is_compiled else step
    total = step(x, keys, values, torch.tensor([0], device=place))
    assert torch.equal(values[0, 0], x[:, 64:])
    with pytest.raises(InputError, match="has no gradient"):
        total.backward()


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
    assert [each.data_ptr() for each in made if not each.is_meta] == [out.data_ptr()]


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


@needs_gpu
def test_unloading_kernels_harms_no_queued_work_or_capture():
    x = torch.ones(1, 1024, device="cuda")
    side = torch.cuda.Stream()
    qt.softmax(x)
    torch.cuda.synchronize()

    def build_kernels(widths):
        with torch.cuda.stream(side):
            for width in widths:
                torch.cuda._sleep(10**8)
                results.append(qt.softmax(x[:, :width]))

    results = []
    build_kernels(range(1, 560))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, capture_error_mode="thread_local"), ThreadPoolExecutor() as pool:
        doubled = x * 2
        pool.submit(build_kernels, range(560, 700)).result()
    graph.replay()
    torch.cuda.synchronize()
    assert doubled.eq(2).all()
    assert [result.sum().item() for result in results] == pytest.approx([1] * 699, abs=1e-4)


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
