"""Forked processes, each from an interpreter of its own."""

import os
import textwrap
from pathlib import Path

import pytest
from conftest import HAS_GPU, run_python

PRELUDE = """
import os, signal, sys, threading, warnings
import numpy as np
import quark
warnings.simplefilter("ignore")

def in_child(*calls):
    if (child := os.fork()) == 0:
        signal.alarm(30)
        for call in calls:
            try:
                print(call(), flush=True)
            except quark.InputError as error:
                print("refused" if "forked" in str(error) and "spawn" in str(error) else error)
        sys.exit()  # With every destructor.
    assert os.waitpid(child, 0)[1] == 0
"""
FAKE_CUDA = Path(os.environ.get("QUARK_BUILD_DIR", "build")) / "fake_cuda"


def run(code, **variables):
    return run_python(PRELUDE + textwrap.dedent(code), **variables).split("\n")


def test_an_inherited_engine_refuses_even_in_mid_step_and_a_new_one_works():
    code = """
    def first_latent():
        return quark.Engine(device="cpu", seed=1).gen_frame(return_img=False)
    wanted = first_latent()
    engine = quark.Engine(device="cpu")
    engine.submit_frame()
    in_child(engine.gen_frame, engine.next_pixels, engine.reset, engine.model.create_world,
             lambda: np.array_equal(first_latent(), wanted), engine.close)
    print(engine.next_pixels().shape)
    """
    assert run(code) == ["refused"] * 4 + ["True", "None", "(4, 360, 640, 3)"]


def test_inherited_tensors_on_the_cpu_work_unless_another_thread_was_in_an_op():
    code = """
    x = quark.QuarkTensor.from_numpy(np.ones((512, 512)), device="cpu")
    product = lambda: quark.functional.gemm(x, x).to_numpy()[0, 0]
    product()
    in_child(product)
    threading.Thread(target=lambda: [product() for _ in iter(int, 1)], daemon=True).start()
    for _ in range(5):
        in_child(product)
    os._exit(0)
    """
    first, *rest = run("import quark.functional" + textwrap.dedent(code))
    assert first == "512.0" and len(rest) == 5 and set(rest) <= {"512.0", "refused"}


@pytest.mark.skipif(not HAS_GPU and not FAKE_CUDA.exists(), reason="no driver")
def test_an_inherited_gpu_refuses_and_is_not_quietly_replaced_by_the_cpu():
    code = """
    x = quark.QuarkTensor.zeros(4, device="cuda")
    in_child(x.to_numpy, lambda: quark.QuarkTensor.empty(4), quark.Engine,
             lambda: quark.QuarkTensor.zeros(4, device="cpu").device)
    print(x.to_numpy().shape)
    """
    driver = {} if HAS_GPU else {"LD_LIBRARY_PATH": str(FAKE_CUDA), "FAKE_CUDA_SM": "89"}
    assert run(code, **driver) == ["refused"] * 3 + ["cpu", "(4,)"]
