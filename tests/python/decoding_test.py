"""Choosing tokens, and writing a language model's KV cache."""

import numpy as np
import pytest
import torch
from library_test import get, put, run
from oracles import BF16, F16, F32, randn

import quark.functional as qf
from quark import InputError

INF, NAN = torch.inf, torch.nan


@pytest.mark.parametrize("dtype", [F32, F16, BF16])
def test_top_k_orders_as_a_stable_sort(dtype, device):
    x = randn(4, 700, dtype=dtype, scale=2).round()
    x[0, [5, 600]], x[0, [3, 9]] = NAN, INF
    x[1], x[2, :690], x[3, ::2], x[3, 1::2] = -INF, -INF, -0.0, 0.0
    values, indices = run("top_k", device, x=x, k=12)
    expected = x.sort(dim=1, descending=True, stable=True)
    assert indices.tolist() == expected.indices[:, :12].tolist()
    torch.testing.assert_close(
        values, expected.values[:, :12].float(), rtol=0, atol=0, equal_nan=True
    )
    assert run("argmax", device, x=x)[0].tolist() == indices[:, 0].tolist()


def draws(logits, device, count, seed=0, **options):
    rows = logits.expand(count, -1).contiguous()
    seeds, positions = torch.arange(count) % 50 + seed, torch.arange(count) // 50
    return run(
        "sample", device, logits=rows, seeds=seeds.int(), positions=positions.int(), **options
    )[0]


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({}, 6),
        ({"temperature": 2.0}, 6),
        ({"top_k": 2}, 2),
        ({"top_k": 3}, 4),  # The fourth ties with the third.
        ({"top_k": 100}, 6),
        ({"top_p": 0.6}, 2),
        ({"top_p": 1e-9}, 1),
        ({"top_k": 2, "top_p": 0.6}, 1),
        ({"temperature": 1e-38}, 1),
    ],
)
def test_samples_have_the_right_chances(options, kept, device):
    order = torch.tensor([4, 0, 6, 2, 5, 1, 3])
    chances = torch.tensor([0.45, 0.25, 0.1, 0.1, 0.06, 0.04, 0], dtype=torch.float64)
    logits = torch.empty(7).index_copy(0, order, chances.log().float() + 1.5)
    expected = (chances.log()[:kept] / options.get("temperature", 1)).softmax(0)
    counts = draws(logits, device, 1500, **options).long().bincount(minlength=7)[order]
    assert counts[kept:].sum() == 0
    assert (
        (counts[:kept] - 1500 * expected).abs() <= 4 * (1500 * expected * (1 - expected)).sqrt()
    ).all()


def test_a_draw_depends_only_on_its_row_seed_and_position(device):
    logits = randn(1000)
    many = draws(logits, device, 6)
    assert many[4] == draws(logits, device, 1, seed=4)[0] == draws(logits, "cpu", 1, seed=4)[0]
    assert len(many.unique()) > 3


@pytest.mark.parametrize("options", [{}, {"temperature": 0.0}, {"top_k": 3, "top_p": 0.5}])
def test_a_row_without_a_softmax_gives_no_token(options, device):
    logits, seeds = torch.full((4, 90), -INF), torch.zeros(4, dtype=torch.int32)
    logits[:3, 70], logits[0, 7], logits[1, 7] = -3e38, NAN, INF
    (found,) = run("sample", device, logits=logits, seeds=seeds, positions=seeds, **options)
    assert found.tolist() == [-1, -1, 70, -1]
    (rows,) = run("embedding", device, indices=found.int(), table=randn(71, 24))
    assert rows.isnan().all(1).tolist() == [True, True, False, True]


def test_bad_options_are_named():
    logits, seeds = put(randn(2, 2000), "cpu"), put(torch.zeros(2, dtype=torch.int32), "cpu")
    for name, value in (
        ("temperature", -1),
        ("temperature", NAN),
        ("top_k", -1),
        ("top_p", 0),
        ("top_p", 2),
    ):
        with pytest.raises(InputError, match=name):
            qf.sample(logits, seeds, seeds, **{name: value})
    with pytest.raises(InputError, match="at most 1024"):
        qf.top_k(logits, 1025)


@pytest.mark.parametrize("size", [64, 72])
@pytest.mark.parametrize("is_paged", [False, True])
def test_split_qkv_turns_and_writes_each_token_at_its_position(size, is_paged, device):
    packed, angles = randn(2, 4, 4 * size), randn(9, size // 2, dtype=F32)
    positions = torch.tensor([[-2, -1, 0, 1], [3, 5, 6, 9]], dtype=torch.int32)
    table = torch.tensor([[3, 1], [0, 2]], dtype=torch.int32)
    # Keys and values alternate, so that a pool's blocks are apart.
    both = put(
        torch.zeros((4, 2, 3, 1, size) if is_paged else (2, 2, 6, 1, size), dtype=BF16), device
    )
    queries, _, _ = qf.split_qkv(
        put(packed, device),
        2,
        1,
        cos=put(angles.cos(), device),
        sin=put(angles.sin(), device),
        rotate_halves=True,
        key_cache=both[:, 0],
        value_cache=both[:, 1],
        positions=put(positions, device),
        block_table=put(table, device) if is_paged else None,
    )

    heads = packed.float().unflatten(2, (4, size))
    turned = (
        torch.complex(*heads.chunk(2, 3)) * (1j * angles[positions.clamp(0, 8)]).exp()[:, :, None]
    )
    heads[:, :, :3] = torch.cat([turned.real, turned.imag], 3)[:, :, :3]
    heads[1, 3] = NAN
    np.testing.assert_allclose(get(queries).float(), heads[:, :, :2], atol=2e-2)
    expected = torch.zeros(2, 6, 2, size)
    expected[0, :2], expected[1, [3, 5]] = heads[0, 2:, 2:], heads[1, :2, 2:]
    found = get(both)[..., 0, :].transpose(1, 2).float()
    np.testing.assert_allclose(
        found[table].flatten(1, 2) if is_paged else found, expected, atol=2e-2
    )
