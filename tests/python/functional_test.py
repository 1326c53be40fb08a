"""Every op against torch."""

import re
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F

import quark.functional as qf
from quark import InputError, QuarkTensor
from quark.functional._derived import FUNCTIONS

ACTIVATIONS = {
    None: lambda x: x,
    "relu": F.relu,
    "silu": F.silu,
    "soft_clamp": lambda x: 3 * torch.tanh(x / 3),
}


@pytest.fixture
def make(device):
    """Random values as a QuarkTensor, and the same in torch's float32."""
    generator = torch.Generator().manual_seed(0)

    def both(*shape, dtype="bf16", scale=1.0):
        values = torch.randn(shape, generator=generator) * scale
        ours = QuarkTensor.from_numpy(values.numpy(), dtype, device)
        return ours, read(ours)

    return both


def read(tensor):
    return torch.from_numpy(tensor.to_numpy()).float()


def assert_close(ours, expected, tolerance=4e-3):
    assert ours.shape == expected.shape
    error = read(ours) - expected
    assert error.norm() <= tolerance * expected.norm()
    assert error.abs().max() <= 3 * tolerance * expected.abs().max()


def rms(x):
    return x * (x.square().mean(-1, keepdim=True) + 2**-23).rsqrt()


def test_every_op_is_offered_and_tested():
    here = Path(__file__)
    root = here.parents[2]
    headers = "".join(path.read_text() for path in root.glob("include/quark/ops/*.h"))
    structs = set(re.findall(r"^void run\(Queue& queue, const (\w+)&", headers, re.M))
    sources = "".join(path.read_text() for path in root.glob("src/ops/*/*.cpp"))
    # A list of segments has a maker of its own.
    assert structs - set(re.findall(r"list\.add<(\w+)>", sources)) == {"ModulateSegments"}
    tests = "".join(path.read_text() for path in here.parent.glob("*.py"))
    assert set(qf.__all__) - set(FUNCTIONS) <= set(re.findall(r'(?:qf\.|call\(\s*")(\w+)', tests))
    docs = (root / "docs/ops.md").read_text() + (root / "docs/python.md").read_text()
    assert set(qf.__all__) | structs <= set(re.findall(r"`(\w+)`", docs))


@pytest.mark.parametrize(("m", "n", "k"), [(64, 128, 192), (33, 21, 70), (1, 8, 8)])
@pytest.mark.parametrize("dtype", ["bf16", "f16"])
def test_gemm(make, m, n, k, dtype):
    (a, x), (b, w) = make(m, k, dtype=dtype), make(n, k, dtype=dtype)
    c = qf.gemm(a, b)
    assert (c.dtype, c.device) == (dtype, a.device)
    assert_close(c, x @ w.T)


@pytest.mark.parametrize(
    ("activation", "n"), [(None, 40), ("relu", 43), ("silu", 40), ("soft_clamp", 40)]
)
def test_gemm_with_every_operand(make, activation, n):
    (a, x), (b, w) = make(2, 10, 72), make(72, n, scale=0.2)
    (bias, shift), (gate, gain), (out, residual) = make(n), make(2, n, dtype="f32"), make(2, 10, n)
    assert qf.gemm(a, b.T, None, activation, bias, gate, residual=out, out=out) is out
    assert_close(out, residual + gain[:, None] * ACTIVATIONS[activation](x @ w + shift))


def test_gemm_in_fp8(make):
    (a, x), (b, w) = make(20, 136, dtype="e4m3"), make(24, 136, dtype="e4m3")
    (a_scales, rows), (b_scales, columns) = make(20), make(24)
    c = qf.gemm(a, b, "f32", a_scales=a_scales, b_scales=b_scales)
    assert_close(c, (x * rows[:, None]) @ (w * columns[:, None]).T, 1e-3)


def test_gemm_in_int8(make):
    (a, x), (b, w) = make(20, 136, dtype="i8", scale=30), make(24, 136, dtype="i8", scale=30)
    (a_scales, rows), (b_scales, columns) = make(20), make(24)
    c = qf.gemm(a, b, "f32", a_scales=a_scales, b_scales=b_scales)
    assert_close(c, (x * rows[:, None]) @ (w * columns[:, None]).T, 1e-6)


def test_gemm_in_int8_does_not_overflow(device):
    k = 2**17 + 16
    a = QuarkTensor.from_numpy(torch.full((8, k), -128.0).numpy(), "i8", device)
    assert (read(qf.gemm(a, a, "f32")) == 128 * 128 * k).all()


def test_gemm_with_half_sums(make):
    (a, x), (b, w) = make(20, 512, dtype="f16"), make(24, 512, dtype="f16")
    assert_close(qf.gemm(a, b, "f32", half_sums=True), x @ w.T, 6e-4)


def test_gemm_takes_views_and_empty_shapes(make):
    (a, x), (b, w), (out, before) = make(16, 17), make(16, 16), make(16, 32)
    qf.gemm(a[:, 1:], b, out=out[:, ::2])
    before[:, ::2] = x[:, 1:] @ w.T
    assert_close(out, before)
    assert_close(qf.gemm(b, b, out=b), w @ w.T)
    assert qf.gemm(b[:0], b).shape == (0, 16)
    assert not read(qf.gemm(b[:, :0], b[:, :0])).any()


def test_elementwise(make):
    (a, x), (b, y) = make(7, 33, dtype="f32"), make(33, dtype="f32")
    for ours, expected in [
        (qf.add(a, b), x + y),
        (qf.subtract(2, b), 2 - y),
        (qf.multiply(a, -3), x * -3),
        (qf.divide(a, b, out=a.clone()), x / y),
        (qf.relu(a), F.relu(x)),
        (qf.silu(a.T), F.silu(x.T)),
        (qf.copy(a, activation="soft_clamp"), ACTIVATIONS["soft_clamp"](x)),
    ]:
        assert_close(ours, expected, 1e-5)


def test_copy_rows(make):
    (source, x), (out, expected) = make(5, 2, 12), make(4, 2, 12)
    qf.copy_rows(source, out, source_rows=[4, 0], out_rows=[1, 3])
    expected[[1, 3]] = x[[4, 0]]
    assert torch.equal(read(out), expected)


def philox(counter, key):
    for _ in range(10):
        first, second = 0xD2511F53 * counter[0], 0xCD9E8D57 * counter[2]
        counter = [
            second >> 32 ^ counter[1] ^ key[0],
            second % 2**32,
            first >> 32 ^ counter[3] ^ key[1],
            first % 2**32,
        ]
        key = [(key[0] + 0x9E3779B9) % 2**32, (key[1] + 0xBB67AE85) % 2**32]
    return counter


def test_noise(device):
    def expected(seed, frame):
        words = [
            philox([i, 0, frame % 2**32, frame >> 32], [seed % 2**32, seed >> 32]) for i in range(8)
        ]
        a, b = (torch.tensor(words).view(-1, 2) >> 8).double().T
        radius = (-2 * ((a + 1) / 2**24).log()).sqrt()
        return torch.view_as_real(torch.polar(radius, torch.pi * (b / 2**23 - 1))).flatten()[:30]

    seeds, frames = [3, 2**63 + 5], [0, 2**33 + 1]
    ours = qf.noise(seeds, frames, 30, device=device)
    assert_close(ours, torch.stack([*map(expected, seeds, frames)]), 1e-4)
    assert_close(qf.randn(30, seed=3, device=device), expected(3, 0), 1e-4)


@pytest.mark.parametrize(("size", "stride"), [(3, 1), (3, 2), (1, 1)])
def test_conv2d(make, size, stride):
    (images, x), (weight, w) = (
        make(2, 7, 10, 16, dtype="f16"),
        make(24, size, size, 16, dtype="f16"),
    )
    bias, shift = make(24)
    expected = F.conv2d(
        x.permute(0, 3, 1, 2), w.permute(0, 3, 1, 2), shift, stride, size // 2
    ).permute(0, 2, 3, 1)
    residual, added = make(*expected.shape, dtype="f16")
    ours = qf.conv2d(images, weight, bias, stride=stride, residual=residual, activation="relu")
    assert_close(ours, F.relu(expected + added), 1e-3)


def test_pixels_and_cells(make, device):
    rgb = torch.randint(0, 256, (2, 9, 14, 3), dtype=torch.uint8)
    cells = qf.pixels_to_cells(QuarkTensor.from_numpy(rgb.numpy(), device=device), 3, 4)
    small = F.interpolate(rgb.permute(0, 3, 1, 2) / 255, (6, 8), mode="bilinear")
    assert_close(cells, F.pad(F.pixel_unshuffle(small, 2).permute(0, 2, 3, 1), (0, 4)), 1e-3)

    cells, x = make(2, 3, 4, 16, dtype="f16")
    picture = F.pixel_shuffle(x[..., :12].permute(0, 3, 1, 2), 2).clamp(0, 1)
    expected = F.interpolate(picture, (9, 14), mode="bilinear").permute(0, 2, 3, 1) * 255
    assert (read(qf.cells_to_pixels(cells, 9, 14)) - expected).abs().max() <= 0.501


@pytest.mark.parametrize(
    ("dtype", "size", "tolerance"), [("bf16", 32, 6e-3), ("bf16", 64, 6e-3), ("e4m3", 64, 8e-2)]
)
@pytest.mark.parametrize("bounded", [False, True])
def test_frame_attention(make, dtype, size, tolerance, bounded):
    tokens, pages = 48, [[2, 0, 3], [1]]
    queries, q = make(2 * tokens, 4 * size, dtype=dtype)
    (keys, k), (values, v) = (make(4, 2, tokens, size, dtype=dtype) for _ in range(2))
    expected = [
        F.scaled_dot_product_attention(
            own.view(1, tokens, 4, size).transpose(1, 2),
            *(cache[seen].transpose(0, 1).flatten(1, 2)[None] for cache in (k, v)),
            enable_gqa=True,
        )[0]
        .transpose(0, 1)
        .flatten(1)
        for own, seen in zip(q.chunk(2), pages)
    ]
    found = qf.frame_attention(queries, keys, values, pages, bounded=bounded)
    assert_close(found, torch.cat(expected), tolerance)


def test_a_head_whose_squares_overflow_gives_nan_and_not_zeros(make, device):
    (a, _), (weight, _) = make(16, 32, scale=1e25), make(3 * 32, 32)
    angles = [QuarkTensor.zeros(rows, 16, device=device).copy_(1) for rows in (16, 1)]
    (keys, _), (values, _) = (make(1, 1, 16, 32) for _ in range(2))
    assert (
        torch.tensor(qf.qkv_projection(a, weight, *angles, keys, values, [0]).to_numpy())
        .isnan()
        .all()
    )


@pytest.mark.parametrize("mix", [None, 0.25])
def test_qkv_projection(make, device, mix):
    worlds, tokens, size, pages = 2, 24, 32, [2, 0]
    (a, x), (weight, w) = make(worlds * tokens, 72), make(8 * size, 72, scale=0.2)
    (keys, k), (values, v) = (make(3, 2, tokens, size) for _ in range(2))
    (first_values, first), (bias, shift) = make(worlds * tokens, 2 * size), make(8 * size)
    turns = [
        torch.polar(torch.ones(rows, size // 4), torch.randn(rows, size // 4))
        for rows in (tokens, worlds)
    ]
    angles = [
        QuarkTensor.from_numpy(torch.view_as_real(each).flatten(1).numpy(), device=device)
        for each in turns
    ]
    queries = qf.qkv_projection(
        a,
        weight,
        *angles,
        keys,
        values,
        pages,
        query_scale=0.5,
        first_values=first_values,
        value_mix=mix,
        bias=bias if mix else None,
    )

    heads = (x @ w.T + (shift if mix else 0)).view(worlds, tokens, 8, size)
    turn = torch.cat(torch.broadcast_tensors(turns[0][None], turns[1][:, None]), -1)[:, :, None]
    turned = torch.view_as_real(
        torch.view_as_complex(rms(heads).unflatten(-1, (-1, 2))) * turn
    ).flatten(-2)
    own = heads[:, :, 6:]
    k[pages] = turned[:, :, 4:6].transpose(1, 2)
    v[pages] = torch.lerp(own, first.view_as(own), mix or 0.0).transpose(1, 2)
    assert_close(queries, turned[:, :, :4].reshape(-1, 4 * size) * 0.5)
    assert_close(keys, k)
    assert_close(values, v)
    assert_close(first_values, first if mix else own.reshape(first.shape))


def test_convert_pages(make):
    (source, x), (out, expected) = make(3, 2, 16, 64), make(3, 2, 16, 64, dtype="e4m3")
    qf.convert_pages(source, [[2], [0, 2]], out)
    expected[[0, 2]] = x[[0, 2]].to(torch.float8_e4m3fn).float()
    assert torch.equal(read(out), expected)


def test_names_what_is_wrong():
    def zeros(*shape, dtype="bf16", device="sim"):
        return QuarkTensor.zeros(*shape, dtype=dtype, device=device)

    a, cache = zeros(16, 32), zeros(2, 1, 16, 32)
    for call, cause in [
        (lambda: qf.gemm(a, a.T), r"gemm: the last axes must be equal.*\[16, 32\].*\[32, 16\]"),
        (lambda: qf.gemm(a, a.astype("f16")), "types must be equal"),
        (lambda: qf.gemm(a.astype("f32"), a.astype("f32")), "'a' must be f16"),
        (lambda: qf.gemm(a, zeros(16, 32, device="cpu")), "'b' is on cpu, not on sim"),
        (lambda: qf.gemm(a, a[0]), "'b' must have 2 axes"),
        (lambda: qf.gemm(a, a, activation="gelu!"), "no activation 'gelu!'"),
        (lambda: qf.gemm(a, a, bias=a[0]), r"'bias' must be \[16\]"),
        (lambda: qf.gemm(a, a, out=a), r"'out' must be \[16, 16\]"),
        (lambda: qf.conv2d(cache, cache, stride=0), "'stride' must be positive"),
        (lambda: qf.frame_attention(a, cache, cache, [[2]]), "pages below 2"),
        (lambda: qf.copy_rows(a, a, source_rows=[16], out_rows=[0]), "must lie below 16"),
        (lambda: qf.noise([1], [-1], 4), "from 0 to"),
    ]:
        with pytest.raises(InputError, match=cause):
            call()
    with pytest.raises(TypeError, match="'b' must be a QuarkTensor"):
        qf.gemm(a, torch.zeros(16, 32))
