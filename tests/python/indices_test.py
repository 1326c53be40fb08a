"""An index in a tensor cannot be checked before a GPU meets it, so its kernel must notice."""

import pytest
import torch
from conftest import CUDA
from library_test import get, put, run
from oracles import BF16, E4M3, F32, randn

import quark.functional as qf
from quark import InputError

pytestmark = pytest.mark.parametrize("index", [-2, 3, 2**30])


def test_a_read_outside_gives_nan(device, index):
    def shows(op, *args):
        try:
            (out,) = run(op, device, *args)
        except InputError:
            return device == "cpu"
        return out[0].isfinite().all() and out[1].isnan().all()

    pool, table = randn(3, 16, 1, 32), torch.tensor([[2, index], [1, index]])
    assert shows("decode_attention", randn(2, 1, 32), pool, pool, table, torch.tensor([16, 17]))
    chosen = torch.tensor([[0], [abs(index) + 1]])
    assert shows("experts", randn(2, 16), chosen, torch.ones(2, 1), *randn(2, 3, 16, 16))


@pytest.mark.parametrize("gpu", ["sim", CUDA])
def test_copy_rows_stays_inside(gpu, index):
    rows, out = put(randn(3, 8), gpu), put(torch.zeros(3, 8, dtype=BF16), gpu)
    sources, places = (put(torch.tensor(each), gpu) for each in ([index, 0], [1, index]))
    found = get(qf.copy_rows(rows, out, source_rows=sources, out_rows=places))
    assert found[1].isnan().all() and not found[::2].any()


@pytest.mark.parametrize("gpu", ["sim", CUDA])
@pytest.mark.parametrize("writer", ["kv_cache_update", "qkv_projection", "convert_pages"])
def test_a_page_outside_the_cache_is_not_written(gpu, writer, index):
    def on_gpu(*tensors):
        return [put(each, gpu) for each in tensors]

    whole = put(torch.zeros(7, 1, 16, 64, dtype=E4M3 if writer == "convert_pages" else BF16), gpu)
    cache, (other, pages) = whole[2:5], on_gpu(randn(3, 1, 16, 64), torch.tensor([index, 1]))
    if writer == "kv_cache_update":
        qf.kv_cache_update(*on_gpu(*randn(2, 32, 64)), cache, other, pages)
    elif writer == "qkv_projection":
        angles = randn(16, 32, dtype=F32), randn(2, 32, dtype=F32)
        qf.qkv_projection(*on_gpu(randn(32, 16), randn(192, 16), *angles), cache, other, pages)
    else:
        qf.convert_pages(other, *on_gpu(torch.tensor([[2, index, 1]])), cache)
    assert get(whole).float().flatten(1).any(1).nonzero().tolist() == [[3]]
