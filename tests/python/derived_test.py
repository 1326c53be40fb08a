"""The functions that come from an op's signature. These tests cover a new one by themselves."""

import inspect

import numpy as np
import pytest
import torch

import quark.functional as qf
import quark.torch as qt
from quark import InputError, QuarkTensor
from quark.functional._derived import DERIVED_OPS

pytestmark = pytest.mark.parametrize("op", DERIVED_OPS, ids=lambda op: op.name)


def operands(op, leading, width=64):
    random = np.random.default_rng(0)
    found = {}
    for field in op.inputs:
        if not field.is_required:
            continue
        has_rows = op.has_rows(field)
        rest = [
            1 if term.divides else int(term.name) if term.name.isdigit() else width
            for term in field.shape[has_rows:]
        ]
        values = random.uniform(0.5, 1.5, (*(leading if has_rows else ()), *rest))
        found[field.name] = values.astype(
            {"i32": np.int32, "i8": np.int8, "u8": np.uint8}.get(field.dtype, np.float32)
        )
    return found


def results(op, arrays, device):
    given = {key: QuarkTensor.from_numpy(each, device=device) for key, each in arrays.items()}
    found = getattr(qf, op.name)(**given)
    return [each.to_numpy() for each in (found if isinstance(found, tuple) else [found])]


@pytest.mark.parametrize("leading", [(2, 3), (), (0,)])
def test_devices_and_torch_agree(op, device, leading):
    arrays = operands(op, leading)
    expected = results(op, arrays, "cpu")
    for ours, theirs in zip(results(op, arrays, device), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)
    found = getattr(qt, op.name)(**{key: torch.from_numpy(each) for key, each in arrays.items()})
    for ours, theirs in zip(found if isinstance(found, tuple) else [found], expected, strict=True):
        np.testing.assert_array_equal(ours.numpy(), theirs, strict=True)


def test_the_fake_has_the_shapes_of_the_results(op):
    tensors = tuple(map(torch.from_numpy, operands(op, (2, 3)).values()))
    checks = ("test_schema", "test_faketensor")
    assert set(
        torch.library.opcheck(getattr(qt, op.name).registered, tensors, test_utils=checks)
    ) == set(checks)


def test_an_output_may_be_given_and_must_fit(op):
    function = getattr(qf, op.name)
    assert function.__doc__ and op.results[0].name in inspect.signature(function).parameters
    arrays = operands(op, (2, 3))
    expected = results(op, arrays, "cpu")[0]
    given = {key: QuarkTensor.from_numpy(each, device="cpu") for key, each in arrays.items()}
    out = QuarkTensor.from_numpy(np.zeros_like(expected), device="cpu")
    function(**given, **{op.results[0].name: out})
    np.testing.assert_array_equal(out.to_numpy(), expected)
    with pytest.raises(InputError, match=op.name):
        function(**given, **{op.results[0].name: out[:1]})


def test_rows_without_columns_give_a_result_or_an_error(op, device):
    try:
        found = results(op, operands(op, (3,), width=0), device)
    except InputError as error:
        assert "columns" in str(error)
    else:
        assert all(len(each) == 3 for each in found)
