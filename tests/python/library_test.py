"""The kernel library through `quark.functional`, against torch."""

import pytest
import torch
import torch.nn.functional as F
from oracles import BF16, E4M3, F16, F32, TRIALS, check, convert, listed, randn, rms

import quark
import quark.functional as qf
from quark import CtrlInput, InputError, QuarkTensor

TYPES = {
    "f32": F32,
    "f16": F16,
    "bf16": BF16,
    "e4m3": E4M3,
    "i32": torch.int32,
    "i8": torch.int8,
    "u8": torch.uint8,
}


def put(tensor, device):
    """With the same strides, and at the same offset."""
    tensor = tensor.int() if tensor.dtype == torch.int64 else tensor
    if tensor.numel() == 0:
        return QuarkTensor.empty(tensor.shape, dtype=tensor.dtype, device=device)
    flat = tensor.new_empty(0).set_(tensor.untyped_storage())
    values = (flat.float() if flat.is_floating_point() else flat).numpy()
    rest = QuarkTensor.from_numpy(values, tensor.dtype, device)[tensor.storage_offset() :]
    return rest._viewing(rest._view.strided(tensor.shape, tensor.stride()))


def get(tensor):
    return torch.from_numpy(tensor.to_numpy()).to(TYPES[tensor.dtype])


def run(op, device, *args, **arguments):
    def move(value):
        return convert(value, lambda tensor: put(tensor, device))

    results = getattr(qf, op)(*move(args), **{key: move(each) for key, each in arguments.items()})
    return [get(each).float() for each in listed(results)]


@pytest.mark.parametrize("name", TRIALS)
def test_matches_torch(name, device):
    trial = TRIALS[name]
    arguments = {
        key: convert(value, lambda t: put(t, device)) for key, value in trial.arguments.items()
    }
    check(trial, [get(result) for result in listed(getattr(qf, trial.op)(**arguments))])


def test_results_may_replace_their_inputs(device):
    x, r = randn(4, 64), randn(4, 64)
    ours, stream = put(x, device), put(r, device)
    normed, total = qf.residual_norm(ours, stream, in_place=True)
    assert total is stream
    torch.testing.assert_close(get(stream), x + r)
    torch.testing.assert_close(get(normed), rms(x.float() + r).to(BF16))
    assert qf.softmax(ours, out=ours) is ours
    torch.testing.assert_close(get(ours), x.float().softmax(1).to(BF16))

    # Rows that overlap in any other way go through a copy.
    before = get(stream)
    qf.rmsnorm(stream[:-1], out=stream[1:])
    torch.testing.assert_close(get(stream)[1:], rms(before[:-1]).to(BF16))


def test_a_bad_target_gives_nan_and_an_ignored_one_zero(device):
    targets = put(torch.tensor([7, -1, -100, 2]), device)
    losses = get(qf.cross_entropy(put(torch.zeros(4, 7), device), targets))
    torch.testing.assert_close(
        losses, torch.tensor([torch.nan, torch.nan, 0, 1.9459101]), equal_nan=True
    )


def test_writes_caches_where_the_device_says(device):
    packed = randn(3, 96)
    keys, values = (QuarkTensor.zeros(6, 1, 32, dtype="bf16", device=device) for _ in range(2))
    offset = put(torch.tensor([0]), device)
    ours = put(packed, device)
    with quark.capture_graph() as graph:
        qf.split_qkv(ours, 1, 1, key_cache=keys, value_cache=values, offset=offset)
    offset[0] = 4
    graph.replay()
    assert torch.equal(get(values)[:, 0], F.pad(packed[:2, 64:], (0, 0, 4, 0)))

    caches = [QuarkTensor.zeros(4, 3, 1, 32, dtype="bf16", device=device) for _ in range(2)]
    qf.kv_cache_update(ours[:2], ours[1:], *caches, [3, 1])
    assert torch.equal(get(caches[1]).flatten(1)[[3, 1]], packed[1:])
    assert not get(caches[0])[::2].any()


def test_a_captured_expert_layer_follows_its_new_input(device):
    shapes = (3, 32), (4, 32), (4, 16, 32), (4, 32, 16)
    x, *weights = (put(randn(*shape), device) for shape in shapes)
    with quark.capture_graph() as graph:
        out = qf.moe(x, *weights, 2, "balanced")
    x[...] = put(randn(3, 32), device)
    graph.replay()
    assert torch.equal(get(out), get(qf.moe(x, *weights, 2, "balanced")))


def test_control_embedding(device):
    fc1, fc2 = randn(24, 11), randn(16, 24)
    features = torch.tensor([0.5, -1, 0, 0, 0, 1, 0, 0, 0, 1, -1])
    ours = qf.control_embedding(
        [CtrlInput({3, 7}, (0.5, -1), -3)], put(fc1, device), put(fc2, device)
    )
    expected = F.silu(fc1.float() @ features) @ fc2.float().T
    assert (get(ours)[0] - expected).norm() < 1e-2 * expected.norm()


def test_errors_name_the_op_and_the_cause():
    def make(*shape, dtype="bf16", device="sim"):
        return QuarkTensor.empty(shape, dtype=dtype, device=device)

    x, heads, stack = make(6, 64), make(1, 4, 6, 64), make(4, 64, 64)
    packed = qf.Nvfp4(make(8, 32, dtype="u8"), make(8, 3, dtype="u8"), make(1, dtype="f32"))
    for wrong, message in [
        (lambda: qf.rmsnorm(x, make(63)), r"norm: 'weight' must have the shape \[\*, 64\]"),
        (lambda: qf.rmsnorm(x, make(4, 64)), "'weight' must split 6 rows into equal groups"),
        (lambda: qf.rmsnorm(x, make(64, device="cpu")), "rmsnorm: 'weight' is on cpu, not on sim"),
        (lambda: qf.layernorm(x, eps=0), "'epsilon' must be positive"),
        (lambda: qf.softmax(make(2, 3, dtype="i32")), "softmax: 'x' must be f32, f16, bf16 or"),
        (lambda: qf.cross_entropy(x, make(6)), "cross_entropy: 'targets' must be i32"),
        (lambda: qf.cross_entropy(x, make(5, dtype="i32")), r"'targets' must be \[6\]"),
        (lambda: qf.modulate(x, residual=make(3, 64)), r"'residual' must be \[6, 64\]"),
        (lambda: qf.gated_residuals([x] * 4, [x] * 4, [x] * 4), "there may be 3 segments"),
        (lambda: qf.split_qkv(make(2, 1560), 1, 1), "multiple of 8 up to 512, but got 520"),
        (lambda: qf.linear(x, make(8, 32)), r"linear: 'weight' must have the shape \[\*, 64\]"),
        (lambda: qf.linear(x, make(8, 64, dtype="f16")), "'weight' must be bf16"),
        (lambda: qf.linear(x, make(24, 64), glu=True), "must have a multiple of 16 along axis 0"),
        (lambda: qf.mlp(x, make(32, 64), make(64, 16)), "a row for each column of 'down_weight'"),
        (lambda: qf.attention(heads, *[make(1, 9, 4, 64)] * 2), "4 key heads must divide the 6"),
        (lambda: qf.attention(heads, heads, heads, window=2), "a window .* needs 'causal'"),
        (lambda: qf.attention(*[make(1, 2, 1, 44)] * 3), "multiple of 8 .* but got 44"),
        (
            lambda: qf.attention(heads, heads, heads, window=2**40),
            "'window' cannot be 1099511627776",
        ),
        (lambda: qf.rmsnorm(make(2, 6, 64), make(2, 64)), "rmsnorm: cannot broadcast"),
        (lambda: qf.linear(x, make(16, 64), weight_scale=make(4, 4)), "'weight_scale' must be one"),
        (lambda: qf.dequantize_int8(make(8, 8, dtype="i8"), make(1, 8)), r"or \[8\] or \[8, 1\]"),
        (lambda: qf.moe(x, stack[:, 0], stack, stack[:2], 2), r"'down_weight' .* \[4, \*, \*\]"),
        (lambda: qf.moe_router(x, 65), "k = 65 and 64 experts"),
        (lambda: qf.moe_router(x, 2, "even"), "one of correct, balanced, shared_experts"),
        (
            lambda: qf.moe(x, make(5, 64), stack, stack, 2),
            r"'router' must have the shape \[4, 64\]",
        ),
        (lambda: qf.quantize_nvfp4(make(2, 24)), "must be a multiple of 16"),
        (lambda: qf.nvfp4_linear(x, packed), r"'weight.scales' must have the shape \[8, 4\]"),
        (lambda: qf.dequantize_int4(packed.codes, make(8, 3)), "blocks of a multiple of 8"),
        (lambda: qf.keep_last_frames(make(1, 2, 1, 2, 2)), "'earlier' is required"),
        (lambda: qf.patchify(make(1, 2, 3, 4), make(8, 2, 2, 2)), "multiple of 2 along axis 2"),
    ]:
        with pytest.raises(InputError, match=message):
            wrong()


def test_the_cpu_takes_layers_of_any_width():
    def ones(*shape):
        return put(torch.ones(shape), "cpu")

    assert (qf.mlp(ones(2, 5), ones(8, 5), ones(5, 8), "relu").to_numpy() == 40).all()
    mixed = qf.moe(ones(2, 5), ones(2, 5), ones(2, 8, 5), ones(2, 5, 8), 2, activation="relu")
    assert (mixed.to_numpy() == 40).all()


def test_groups_of_more_assignments_write_nothing_outside(device):
    x, weight = put(torch.ones(8, 32).bfloat16(), device), torch.ones(4, 16, 32).bfloat16()
    groups = qf.moe_groups(put(torch.arange(24).reshape(8, 3) % 4, device), 4)
    out = qf.moe_inproj(x, put(weight, device), groups, 2, None)
    assert (out.astype("f32").to_numpy() == 32).all()
