"""A row of NaN or infinity leaves the other rows as they were, or shows in them as NaN."""

import pytest
import torch
from library_test import get, put, run
from oracles import BF16, E4M3, F32, TRIALS, listed, randn

import quark.functional as qf

poisons = pytest.mark.parametrize("poison", [torch.nan, torch.inf, -torch.inf])


def poisoned(tensor, index, poison):
    values = tensor.float().clone()
    values[index] = poison
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype).copy_(values)


def mixes_rows(trial):
    """These have tests of their own below, or take no floats by row."""
    return (
        trial.op in ("quantize_nvfp4", "dequantize_nvfp4", "swizzle_nvfp4_scales", "moe_groups")
        or trial.op in ("top_k", "argmax", "sample", "embedding")
        or (trial.op == "quantize_int8" and "each_row" not in trial.arguments)
        or trial.arguments.get("routing", "correct") != "correct"
        or isinstance(trial.arguments.get("x"), tuple)
    )


def more_trials():
    """The engine's ops, and the modes that `TRIALS` lacks. Only their arguments matter."""
    x, w = randn(5, 48), randn(16, 48)
    experts = {"router": randn(3, 48), "up": randn(3, 16, 48), "down": randn(3, 48, 16), "top_k": 2}
    for fast in (False, True):
        yield "linear", {"x": x.to(E4M3), "weight": w.to(E4M3), "fast_accum": fast}
        yield "gemm", {"a": x.to(E4M3), "b": w.to(E4M3), "fast_accum": fast}
    yield "moe", {"x": x, **experts, **{key: experts[key].to(E4M3) for key in ("up", "down")}}
    yield "gemm", {"a": x, "b": w, "activation": "relu"}
    yield "gemm", {"a": x.half(), "b": w.half(), "half_sums": True}
    yield "conv2d", {"x": randn(3, 5, 6, 8), "weight": randn(8, 3, 3, 8), "activation": "relu"}
    yield "relu", {"x": x}


BY_ROW = {
    name: (trial.op, trial.arguments)
    for name, trial in TRIALS.items()
    if name.endswith("ragged") and not mixes_rows(trial)
} | {f"{op}-more-{number}": (op, each) for number, (op, each) in enumerate(more_trials())}


@pytest.mark.parametrize("name", BY_ROW)
def test_other_rows_do_not_change(name, device):
    op, arguments = BY_ROW[name]
    first = listed(next(iter(arguments.values())))[0]
    count = min(len(first), len(arguments["weights"])) if op == "moe_reduce" else len(first)
    keys = [
        key
        for key, value in arguments.items()
        if isinstance(head := listed(value)[0], torch.Tensor)
        and head.is_floating_point()
        and (len(head) == count or head is first)
    ]
    clean = run(op, device, **arguments)
    own = 1 if op in ("norm_backward", "gated_residuals") else len(clean)
    for poison, chosen in [(torch.nan, keys[:1]), (torch.nan, keys), (torch.inf, keys)]:
        changed = dict(arguments)
        for key in chosen:
            head, *rest = listed(arguments[key])
            size = len(head) // count
            head = poisoned(head, slice(size, 2 * size), poison)
            changed[key] = [head, *rest] if rest else head
        found = run(op, device, **changed)
        for result, expected in zip(found[:own], clean):
            others = torch.arange(count) != 1
            assert torch.equal(*(each.reshape(count, -1)[others] for each in (result, expected)))
        for result, expected in zip(found[own:], clean[own:]):
            assert torch.equal(result, expected) or not result.isfinite().any()
        if poison is torch.nan and not op.startswith("cross_entropy"):  # Its row 1 is ignored.
            assert any(each.reshape(count, -1)[1].isnan().any() for each in found[:own])


@poisons
def test_an_ignored_row_has_no_loss_and_no_gradient(device, poison):
    logits, targets = poisoned(randn(3, 50, dtype=F32), 1, poison), torch.tensor([3, -100, 7])
    losses, log_sums = run("cross_entropy_with_log_sums", device, logits, targets)
    operands = torch.ones(3), logits, targets, log_sums
    for extra in ({}, {"log_sum_gradients": torch.tensor([1.0, 0, 1])}):
        (gradient,) = run("cross_entropy_backward", device, *operands, **extra)
        assert losses[1] == 0 and not gradient[1].any() and gradient.isfinite().all()


@poisons
def test_a_norms_weight_gradient_shows_a_bad_row_without_gradient(device, poison):
    x, dy = poisoned(randn(3, 40), (1, 7), poison), poisoned(randn(3, 40), 1, 0)
    assert run("norm_backward", device, dy, x, randn(40), randn(40))[1].isnan().all()


@poisons
def test_one_int8_scale_for_all_rows_shows_a_bad_one(device, poison):
    assert run("quantize_int8", device, poisoned(randn(4, 40), (2, 9), poison))[1].isnan().all()


@poisons
@pytest.mark.parametrize("swizzled", [False, True])
def test_nvfp4_keeps_a_bad_row_to_itself(device, poison, swizzled):
    weight = qf.quantize_nvfp4(put(randn(8, 64), device))

    def results(x):
        packed = qf.quantize_nvfp4(put(x, device), swizzled=swizzled)
        return get(qf.dequantize_nvfp4(packed)), get(qf.nvfp4_linear(packed, weight))

    x = poisoned(randn(4, 64), 2, 0)
    for found, expected in zip(results(poisoned(x, 2, poison)), results(x)):
        assert torch.equal(found[[0, 1, 3]], expected[[0, 1, 3]])
        assert found[2].isnan().all()


@poisons
@pytest.mark.parametrize("routing", ["correct", "balanced", "shared_experts"])
def test_bad_tokens_have_no_part_in_routing(device, poison, routing):
    # All like the first experts, which fill, and which a tie would pick. With 96 tokens or 80, an
    # expert has room for 32.
    logits = randn(96, 6, dtype=F32) + torch.tensor([1.0, 1, 3, 0, 0, 0])
    experts, weights = run("moe_router", device, poisoned(logits, slice(16), poison), 2, routing)
    expected = run("moe_router", device, logits[16:], 2, routing)
    torch.testing.assert_close([experts[16:], weights[16:]], expected)
    assert weights[:16].isnan().all()

    x, matrices = randn(96, 16), (randn(6, 16), randn(6, 16, 16), randn(6, 16, 16))
    (out,) = run("moe", device, poisoned(x, slice(16), poison), *matrices, 2, routing)
    torch.testing.assert_close(out[16:], run("moe", device, x[16:], *matrices, 2, routing)[0])
    assert out[:16].isnan().all()


@poisons
@pytest.mark.parametrize("tokens", [1, 70])
def test_attention_reads_nothing_outside_lengths_windows_and_tables(device, poison, tokens):
    q, pools = randn(2, tokens, 2, 64), randn(2, 16, 16, 1, 64)
    table, lengths = torch.randperm(16)[:14].view(2, 7), torch.tensor([101, 83])
    unseen = torch.ones(16, 16, dtype=torch.bool)
    for own, length in zip(table, lengths):
        keys = torch.arange(length - tokens - 9, length)
        unseen[own[keys // 16], keys % 16] = False
    options = {"causal": True, "window": 10, "lengths": lengths}
    (expected,) = run("attention", device, q, *pools, block_table=table, **options)

    pools = poisoned(pools, (slice(None), unseen), poison)
    assert torch.equal(
        run("attention", device, q, *pools, block_table=table, **options)[0], expected
    )
    (found,) = run("attention", device, q, *pools[:, table].flatten(2, 3), **options)
    torch.testing.assert_close(found.to(BF16), expected.to(BF16))


@poisons
@pytest.mark.parametrize("tokens", [20, 70])
def test_causal_attention_never_takes_a_number_from_a_later_token(device, poison, tokens):
    q, k, v = randn(3, 1, tokens, 1, 64)
    (expected,) = run("attention", device, q, k, v, causal=True)
    bad_q, bad_k, bad_v = (poisoned(each, (0, slice(-3, None)), poison) for each in (q, k, v))
    (found,) = run("attention", device, bad_q, bad_k, v, causal=True)
    assert torch.equal(found[0, :-3], expected[0, :-3])
    (found,) = run("attention", device, q, k, bad_v, causal=True)
    assert ((found == expected) | found.isnan())[0, :-3].all()


@poisons
@pytest.mark.parametrize(("dtype", "bounded"), [(BF16, False), (BF16, True), (E4M3, True)])
def test_a_bad_world_spares_the_others_frames(device, poison, dtype, bounded):
    q, caches = randn(2 * 16, 64, dtype=dtype), randn(2, 4, 1, 16, 64, dtype=dtype)
    pages = torch.tensor([[1, 1, 0], [2, 0, 2]])
    (expected,) = run("owl_attn", device, q, *caches, pages, bounded=bounded)
    q, caches = (
        poisoned(q, slice(16, 32), poison),
        poisoned(caches, (slice(None), [0, 2, 3]), poison),
    )
    (found,) = run("owl_attn", device, q, *caches, pages, bounded=bounded)
    assert torch.equal(found[:16], expected[:16])
    assert found[16:].isnan().all() or not q.float().isnan().any()
