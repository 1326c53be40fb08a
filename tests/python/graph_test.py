"""Capturing graphs, and tuning."""

import json
import threading

import numpy as np
import pytest
from conftest import CUDA, run_python

import quark
import quark.functional as qf
from quark import InputError, QuarkTensor


def test_a_graph_runs_on_what_its_inputs_hold_at_each_replay(device):
    x, images = (
        QuarkTensor.zeros(shape, dtype="f16", device=device) for shape in ((24, 72), (1, 5, 6, 8))
    )

    def compute():
        total = QuarkTensor.zeros(24, 24, device=device)
        total += qf.silu(qf.gemm(x, x * 0.1))
        return total, qf.conv2d(images, (x[:8] * 2).reshape(8, 3, 3, 8))

    with quark.capture_graph() as graph:
        captured = compute()
    for seed in (1, 2):
        x[...] = QuarkTensor.randn(x.shape, seed=seed, device=device)
        images[...] = QuarkTensor.randn(images.shape, seed=seed, device=device)
        graph.replay()
        for ours, expected in zip(captured, compute()):
            assert np.array_equal(ours, expected) and np.any(ours)


def test_capturing_runs_nothing_and_leaves_other_threads_alone(device):
    counter, other = (QuarkTensor.zeros(1, device=device) for _ in range(2))
    with quark.capture_graph() as graph:
        counter += 1
        thread = threading.Thread(target=other.copy_, args=[5])
        thread.start()
        thread.join()
    assert (counter.to_numpy(), other.to_numpy()) == (0, 5)
    for _ in range(3):
        graph.replay()
    assert counter.to_numpy() == 3


def test_a_capture_refuses_what_cannot_be_replayed():
    x, y = QuarkTensor.zeros(1, device="cpu"), QuarkTensor.zeros(1, device="sim")
    for call, cause in [
        (x.to_numpy, "cannot read a tensor while capturing"),
        (x.__dlpack__, "cannot share"),
        (quark.capture_graph().__enter__, "cannot capture another"),
        (lambda: (x + 1, y + 1), "one device, but got cpu and sim"),
    ]:
        with pytest.raises(InputError, match=cause), quark.capture_graph() as graph:
            call()
        with pytest.raises(InputError, match="did not finish"):
            graph.replay()
    assert (x + 1).to_numpy() == 1


PRODUCT = """
import contextlib, numpy, quark, quark.functional as qf
a, out = (qf.randn(64, n, dtype="bf16", seed=1, device="{device}") for n in (256, 64))
expected = out.to_numpy() + a.to_numpy() @ a.to_numpy().T
with {context}():
    qf.gemm(a, a, residual=out, out=out)
assert numpy.allclose(out, expected, rtol=1e-2, atol=1e-2)
"""


@pytest.mark.parametrize("device", ["sim", CUDA])
def test_tuning_keeps_results_right_and_stores_its_winner(device, tmp_path):
    run_python(
        PRODUCT.format(device=device, context="quark.max_autotune"), QUARK_CACHE_DIR=str(tmp_path)
    )
    (stored,) = tmp_path.glob("tuning/*.json")
    assert set(json.loads(stored.read_text())) <= {"lone gemm 64x64x256"}


def test_a_stored_winner_is_used_without_tuning(tmp_path):
    variables = {"QUARK_CACHE_DIR": str(tmp_path)}
    run_python(PRODUCT.format(device="sim", context="quark.max_autotune"), **variables)
    (stored,) = tmp_path.glob("tuning/*.json")
    plain = PRODUCT.format(device="sim", context="contextlib.nullcontext")
    results = set()
    for split_k in (1, 2):  # They round differently.
        choice = f"tile_rows=64 tile_columns=64 multicast=1 split_k={split_k}"
        stored.write_text(json.dumps({"lone gemm 64x64x256": choice}))
        results.add(
            run_python(plain + "print(qf.gemm(a, a, 'f32').to_numpy().tobytes())", **variables)
        )
    assert len(results) == 2
