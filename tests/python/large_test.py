"""Tensors of more than 2^31 elements, whose last rows a 32-bit offset would miss."""

import pytest
import torch
import torch.nn.functional as F
from conftest import HAS_GPU

import quark.torch as qt

pytestmark = pytest.mark.skipif(
    not (HAS_GPU and torch.cuda.is_available() and torch.cuda.mem_get_info()[0] > 20 << 30),
    reason="no GPU with 20 GiB free",
)
WIDTH = 4096
ROWS = 2**31 // WIDTH + 640


def randn(*shape):
    return torch.empty(shape, dtype=torch.bfloat16, device="cuda").normal_()


def attend(x):
    heads = x.view(-1, 128, 32, 128)
    return heads, heads, heads


def their_attention(x):
    heads_first = [each.transpose(1, 2) for each in attend(x)]
    return F.scaled_dot_product_attention(*heads_first, is_causal=True, scale=0.02).transpose(1, 2)


@pytest.mark.parametrize(
    "name", ["rmsnorm", "softmax", "glu", "argmax", "embedding", "linear", "attention"]
)
def test_the_first_and_last_rows_are_right(name):
    x, weight = randn(ROWS, WIDTH), randn(WIDTH, WIDTH)
    ours, theirs = {
        "rmsnorm": (qt.rmsnorm, lambda x: F.rms_norm(x, (WIDTH,))),
        "softmax": (qt.softmax, lambda x: x.softmax(1)),
        "glu": (lambda x: qt.glu(x, x), lambda x: F.silu(x) * x),
        "argmax": (qt.argmax, lambda x: x.argmax(1)),
        "embedding": (lambda x: qt.embedding(torch.arange(ROWS, device="cuda"), x), lambda x: x),
        "linear": (lambda x: qt.linear(x, weight), lambda x: x @ weight.float().T),
        "attention": (lambda x: qt.attention(*attend(x), causal=True, scale=0.02), their_attention),
    }[name]
    found = ours(x).view(ROWS, -1)
    for rows in slice(128), slice(-1024, None):
        expected = theirs(x[rows].float()).reshape(found[rows].shape).float()
        assert (found[rows] - expected).norm() < 5e-3 * expected.norm()
