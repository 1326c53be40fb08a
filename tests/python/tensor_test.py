import gc
import operator

import numpy as np
import pytest
import torch
from conftest import needs_gpu

import quark
from quark import InputError
from quark.runtime.tensor import QuarkTensor

TORCH = {
    "f32": torch.float32,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "e4m3": torch.float8_e4m3fn,
    "i32": torch.int32,
    "u8": torch.uint8,
}
VALUES = np.random.default_rng(0).normal(size=(4, 5, 6)).astype(np.float32)


def test_is_made_in_several_ways(device):
    assert QuarkTensor.empty((2, 3), dtype=torch.bfloat16, device=device).shape == (2, 3)
    for dtype in TORCH:
        zeros = QuarkTensor.zeros(3, 5, dtype=dtype, device=device)
        assert (zeros.dtype, zeros.to_numpy().tolist()) == (dtype, [[0] * 5] * 3)
    assert QuarkTensor.zeros(0, 3, device=device).to_numpy().shape == (0, 3)
    assert QuarkTensor.from_numpy(2.5, device=device).to_numpy().tolist() == 2.5
    backwards = VALUES[::-1, :, ::2].astype(np.float64)
    assert np.array_equal(QuarkTensor.from_numpy(backwards, device=device), backwards)


def test_randn_is_normal_and_follows_its_seed(device):
    values = QuarkTensor.randn(101, 199, seed=5, device=device).to_numpy()
    assert abs(values.mean()) < 0.03 and abs(values.std() - 1) < 0.03
    assert np.allclose(values, QuarkTensor.randn(101, 199, seed=5, device="cpu"), atol=2e-3)
    assert not np.allclose(*(QuarkTensor.randn(9, device=device) for _ in range(2)))


@pytest.mark.parametrize("dtype", TORCH)
def test_converts_as_torch_does(device, dtype):
    values = np.abs(VALUES) * 60 if dtype == "u8" else VALUES * 60
    converted = QuarkTensor.from_numpy(values, device=device).astype(dtype)
    expected = torch.from_numpy(values).to(TORCH[dtype]).float()
    assert np.array_equal(converted, expected)
    assert np.array_equal(converted.T.contiguous().T.astype("f32"), expected)


def test_integers_saturate_and_copy_exactly(device):
    edges = QuarkTensor.from_numpy([-3.9, 300, np.nan, 1e20], device=device)
    assert edges.astype("u8").to_numpy().tolist() == [0, 255, 0, 255]
    assert edges.astype("i32").to_numpy().tolist() == [-3, 300, 0, 2**31 - 1]
    large = QuarkTensor.from_numpy([2**24 + 1, 0, -(2**31)], device=device)
    assert large[::2].to_numpy().tolist() == [2**24 + 1, -(2**31)]


@pytest.mark.parametrize(
    "key",
    [
        1,
        -1,
        np.s_[1:3],
        np.s_[:, ::2],
        np.s_[..., 2],
        np.s_[None, 0, ..., None, 1:],
        np.s_[3:1],
        np.s_[1, 2, 3],
        np.s_[-9:99],
    ],
    ids=str,
)
def test_slices_are_numpys_views(device, key):
    tensor, expected = QuarkTensor.from_numpy(VALUES, device=device), VALUES.copy()
    assert np.array_equal(tensor[key], expected[key])
    tensor[key] = expected[key] = 7
    assert np.array_equal(tensor, expected)


def test_reshapes_without_a_copy_where_it_can(device):
    tensor = QuarkTensor.from_numpy(VALUES, device=device)
    assert tensor.reshape(-1, 6).data_ptr() == tensor.data_ptr()
    assert tensor[1].data_ptr() == tensor.data_ptr() + 5 * 6 * 4
    assert np.array_equal(
        tensor.permute(-1, 0, 1).reshape(3, -1), VALUES.transpose(2, 0, 1).reshape(3, -1)
    )


@pytest.mark.parametrize("op", [operator.add, operator.sub, operator.mul, operator.truediv])
def test_arithmetic_broadcasts(device, op):
    a, b = VALUES[:, :1], VALUES[0]
    x, y = (QuarkTensor.from_numpy(each, device=device) for each in (a, b))
    for ours, theirs in [
        (op(x, y), op(a, b)),
        (op(x, 3), op(a, 3)),
        (op(np.float32(2), -y), op(2, -b)),
    ]:
        assert np.allclose(ours, theirs, rtol=1e-6, atol=0)
    assert (op(x.astype("bf16"), 2).dtype, op(x.astype("bf16"), y).dtype) == ("bf16", "f32")


def test_writing_over_an_operand_uses_its_old_values(device):
    values = np.arange(100 * 100, dtype=np.float32).reshape(100, 100)
    tensor = QuarkTensor.from_numpy(values, device=device)
    address = tensor.data_ptr()
    tensor += tensor.T
    values = values + values.T
    tensor[1:] = tensor[:-1]
    values[1:] = values[:-1].copy()
    assert np.array_equal(tensor, values) and tensor.data_ptr() == address


def test_names_what_is_wrong():
    tensor = QuarkTensor.zeros(2, 3, device="cpu")
    for call, error, cause in [
        (lambda: QuarkTensor.empty(-1), InputError, r"shape \[-1\]"),
        (lambda: QuarkTensor.empty(2**60, device="cpu"), quark.OutOfMemoryError, "cannot allocate"),
        (lambda: QuarkTensor.empty(1, dtype="f64"), InputError, "dtype must be"),
        (lambda: QuarkTensor.from_numpy([2**40]), InputError, "do not fit in i32"),
        (lambda: QuarkTensor.from_numpy(["a"]), InputError, "real numbers"),
        (lambda: QuarkTensor.from_dlpack(np.zeros(3)), InputError, "64 bits"),
        (lambda: QuarkTensor.from_dlpack(VALUES[::-1]), InputError, "cannot be negative"),
        (lambda: tensor.reshape(4, -1), InputError, "cannot reshape"),
        (lambda: tensor.permute(0, 0), InputError, "not an order"),
        (lambda: tensor[2], IndexError, "outside an axis of 2"),
        (lambda: tensor[0, 0, 0], IndexError, "too many"),
        (lambda: tensor[::-1], IndexError, "must be positive"),
        (lambda: tensor[[0]], IndexError, "integers, slices"),
        (lambda: tensor + tensor.T, InputError, "do not broadcast"),
        (lambda: tensor + tensor.to("sim"), InputError, "is on sim, not on cpu"),
        (lambda: tensor.astype("i32") + 1, InputError, "astype"),
        (lambda: tensor + "1", TypeError, "cannot add"),
        (lambda: tensor[0].broadcast_to((2, 3)).copy_(1), InputError, "is broadcast"),
    ]:
        with pytest.raises(error, match=cause):
            call()


@pytest.mark.parametrize("dtype", TORCH)
def test_dlpack_shares_memory_both_ways(real_device, dtype):
    theirs = torch.arange(12, device=real_device).to(TORCH[dtype]).reshape(3, 4)[1:].T
    ours = QuarkTensor.from_dlpack(theirs)
    assert (ours.dtype, ours.data_ptr(), ours.strides) == (dtype, theirs.data_ptr(), (1, 4))
    ours[0, 0] = 2
    back = torch.from_dlpack(ours)
    assert (back.dtype, back.data_ptr(), back.stride()) == (theirs.dtype, theirs.data_ptr(), (1, 4))
    del ours, theirs
    gc.collect()
    assert back.float().tolist() == [[2, 8], [5, 9], [6, 10], [7, 11]]


def test_dlpack_works_with_numpy():
    values = VALUES.copy()
    tensor = QuarkTensor.from_dlpack(values)
    tensor *= 2
    assert np.array_equal(values, VALUES * 2)
    assert np.shares_memory(np.from_dlpack(tensor[1:]), values)


@needs_gpu
@pytest.mark.parametrize("make_stream", [torch.cuda.default_stream, torch.cuda.Stream])
def test_dlpack_keeps_the_order_of_streams(make_stream):
    ones = QuarkTensor.zeros(8192, 8192, dtype="bf16") + 1
    with torch.cuda.stream(make_stream()):
        for value in (1, 2, 3):  # The first turn compiles, and the rest would race.
            theirs = torch.zeros(8192, 8192, dtype=torch.bfloat16, device="cuda")
            torch.cuda._sleep(50_000_000)
            theirs += value
            ours = QuarkTensor.from_dlpack(theirs)
            for _ in range(3):
                ours = quark.functional.gemm(ours, ones) / 8192
            assert torch.from_dlpack(ours).eq(value).all()
