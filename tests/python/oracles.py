"""Calls of the kernel library's ops, each with what torch says it should give."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F

BF16, F16, F32, E4M3 = torch.bfloat16, torch.float16, torch.float32, torch.float8_e4m3fn
E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])


@dataclass
class Trial:
    op: str
    arguments: dict
    expected: object  # One tensor or several, of the right types.
    tolerance: float | None = None  # By default that of rounding.


def call(op, expected, tolerance=None, **arguments):
    return Trial(op, arguments, expected, tolerance)


def randn(*shape, dtype=BF16, scale=1.0):
    return (torch.randn(shape) * scale).to(dtype)


def scalar(value):
    return torch.tensor([value])


def q8(x, scale):
    return (x.float() / scale).clamp(-448, 448).to(E4M3)


def gelu(x):
    return F.gelu(x.float(), approximate="tanh")


def rms(x, eps=1e-6):
    return F.rms_norm(x.float(), x.shape[-1:], eps=eps)


def gradients(function, out_gradient, *inputs):
    leaves = [each.float().requires_grad_() for each in inputs]
    found = torch.autograd.grad(function(*leaves), leaves, out_gradient.float())
    return [gradient.to(each.dtype) for gradient, each in zip(found, inputs)]


def norms(rows):
    x, r, dy = randn(2, rows, 203, scale=3)[..., 3:], randn(2, rows, 200), randn(2, rows, 200)
    w, b, s = randn(200), randn(200, dtype=F32), scalar(0.05)
    scale, shift, gate = randn(2, 1, 200), randn(2, 1, 200), randn(1, rows, 200)
    layer = F.layer_norm(x.float(), (200,), w.float(), b, 1e-6)
    yield call("rmsnorm", (rms(x, 0.5) * w).to(BF16), x=x, weight=w, eps=0.5)
    yield call("rmsnorm", q8(rms(x), s), x=x, out_scale=s)
    wide = x.float()
    statistics = (
        wide.mean(-1),
        (wide.var(-1, correction=0) + 1e-6).rsqrt() if rows else wide[..., 0],
    )
    yield call(
        "norm_with_statistics", (layer.to(BF16), *statistics), x=x, weight=w, bias=b, centered=True
    )
    yield call("layernorm", layer.to(BF16), x=x, weight=w, bias=b)
    adapted = F.silu(rms(x) * w * (1 + scale.float()) + shift).to(BF16)
    yield call("ada_rmsnorm", adapted, x=x, scale=scale, shift=shift, weight=w, activation="silu")
    heads = (rms(r.unflatten(2, (5, 40))) * w[:40]).flatten(2).to(BF16)
    yield call("head_rmsnorm", heads, x=r, head_size=40, weight=w[:40])
    each_head = (rms(r.unflatten(2, (5, 40))) * w.view(5, 40)).flatten(2).to(BF16)
    yield call("head_rmsnorm", each_head, x=r, head_size=40, weight=w.view(5, 40))
    yield call("rmsnorm", (rms(x) * gate[0]).to(BF16), x=x, weight=gate[0])
    h = r + x.float() * gate
    both = q8(rms(h) * w * (1 + scale.float()) + shift, s), h.to(BF16)
    yield call(
        "residual_norm",
        both,
        x=x,
        residual=r,
        weight=w,
        gate=gate,
        scale=scale,
        shift=shift,
        out_scale=s,
    )
    found = gradients(lambda x, w, b: F.layer_norm(x, (200,), w, b, 1e-6), dy, x, w, b)
    yield call(
        "norm_backward", found, out_gradient=dy, x=x, weight=w, bias=b, centered=True, eps=1e-6
    )
    found = gradients(lambda x, w, b: rms(x) * w + b, dy, x, w, b)
    yield call(
        "norm_backward", found, out_gradient=dy, x=x, weight=w, bias=b, centered=False, eps=1e-6
    )


def probabilities(rows):
    x, dy = randn(rows, 1001, dtype=F32, scale=4), randn(rows, 1001, dtype=F32)
    x[:, 5:700] = -torch.inf
    targets, dloss = torch.tensor([0, -100, 1000, 4, 700])[:rows], randn(rows, dtype=F32)
    yield call("softmax", x.softmax(-1), x=x)
    yield call("softmax", x.half().float().softmax(-1).half(), x=x.half())
    yield call(
        "softmax_backward",
        gradients(lambda x: x.softmax(-1), dy, x),
        out_gradient=dy,
        out=x.softmax(-1),
    )
    losses, log_sums = F.cross_entropy(x, targets, reduction="none"), x.logsumexp(-1)
    shared = {"logits": x, "targets": targets, "ignore_index": -100}
    yield call("cross_entropy_with_log_sums", (losses, log_sums), **shared)
    found = gradients(lambda x: F.cross_entropy(x, targets, reduction="none"), dloss, x)
    yield call("cross_entropy_backward", found, loss_gradients=dloss, log_sums=log_sums, **shared)


def tokens(rows):
    x, table = randn(rows, 1001, scale=4).round(), randn(11, 36)
    values, indices = x.sort(dim=1, descending=True, stable=True)
    yield call("top_k", (values[:, :20], indices[:, :20].int()), x=x, k=20)
    yield call("argmax", indices[:, 0].int(), x=x)
    seeds = torch.arange(rows)
    yield call(
        "sample", indices[:, 0].int(), logits=x, seeds=seeds, positions=seeds, temperature=0.0
    )
    chosen = torch.randint(11, (rows, 3))
    yield call("embedding", table[chosen], indices=chosen, table=table)


def fused(rows):
    packed, r, b, gate, s = randn(rows, 144), randn(rows, 72), randn(72), randn(72), scalar(0.01)
    x, up = packed.chunk(2, 1)
    yield call("modulate", q8(gelu(x.float() + b), s), x=x, bias=b, activation="gelu", out_scale=s)
    yield call("gelu", gelu(x).to(BF16), x=x)
    for name, function in ("exact_gelu", F.gelu), ("sigmoid", F.sigmoid), ("tanh", F.tanh):
        yield call("modulate", function(3 * x.float()), x=3 * x.float(), activation=name)
    yield call("glu", q8(F.silu(x.float()) * up, s), gate=x, up=up, out_scale=s)
    yield call("quantize_e4m3", q8(x.float() * gate, s), x=x, scale=s, channel_scale=gate)
    gated = (r + (x.float() + b) * gate).to(BF16)
    yield call("ada_gate_residual", gated, x=x, gate=gate, residual=r, bias=b)
    text = randn(3, 72)
    yield call(
        "gated_residuals",
        [gated, (text + text.float() * b).to(BF16)],
        xs=[x, text],
        gates=[gate, b],
        residuals=[r, text],
        biases=[b, None],
    )


def rotary(rows):
    packed, bias, angles = randn(2, rows, 5 * 32), randn(5 * 32), randn(rows, 16, dtype=F32)
    q, k, v = (packed.float() + bias).unflatten(2, (5, 32)).split([3, 1, 1], 2)
    turns = torch.polar(torch.ones_like(angles), angles)[:, None]
    each, whole = randn(32), randn(96)

    def adjacent(x):
        return torch.view_as_real(torch.complex(x[..., ::2], x[..., 1::2]) * turns).flatten(3)

    def halves(x):
        turned = torch.complex(*x.chunk(2, 3)) * turns
        return torch.cat([turned.real, turned.imag], 3)

    for rotate in (adjacent, halves):
        parts = rotate((rms(q.flatten(2)) * whole).view(q.shape)), rotate(rms(k) * each), v
        yield call(
            "split_qkv",
            [part.to(BF16) for part in parts],
            packed=packed,
            heads=3,
            key_heads=1,
            bias=bias,
            query_weight=whole,
            key_weight=each,
            cos=angles.cos(),
            sin=angles.sin(),
            rotate_halves=rotate is halves,
        )


def layers(rows):
    x, w, b, c = randn(3, rows, 72), randn(3, 40, 72, scale=0.1), randn(40), randn(3, rows, 40)
    yield call(
        "linear",
        gelu(x.float() @ w[0].float().T + b).to(BF16),
        x=x,
        weight=w[0],
        bias=b,
        activation="gelu",
    )
    batched = torch.baddbmm(c.float(), x.float(), w.float().mT, alpha=0.5, beta=-2).to(BF16)
    yield call("linear", batched, x=x, weight=w, residual=c, alpha=0.5, beta=-2.0)
    by_matrix = torch.rand(3, 1)
    scaled_sums = x.float() @ w.float().mT * by_matrix[..., None]
    scaled = scaled_sums.to(BF16)
    yield call(
        "linear", scaled, x=x, weight=w, weight_scale=by_matrix, residual=c * torch.nan, beta=0.0
    )

    for n in 5, 37:
        own = {"weight": w[:, :n], "bias": b[:n], "residual": c[..., :n], "weight_scale": by_matrix}
        yield call("linear", (scaled_sums[..., :n] + b[:n] + c[..., :n]).to(BF16), x=x, **own)

    coarse = q8(x.float() @ w[0, :27].float().T, 0.01)
    yield call("linear", coarse, x=x, weight=w[0, :27], out_scale=scalar(0.01))

    x, up, down = randn(rows, 48), randn(64, 48, dtype=E4M3), randn(24, 32, dtype=E4M3)
    b1, b2, rows_of_up = randn(64), randn(24), torch.rand(64) / 4
    scales = {"x_scale": scalar(0.02), "hidden_scale": scalar(0.03), "down_scale": scalar(0.2)}
    h = q8(x, 0.02).float() * 0.02 @ up.float().T * rows_of_up + b1
    hidden = q8(F.silu(h[:, :32]) * h[:, 32:], 0.03).float() * 0.03
    yield call(
        "mlp",
        (hidden @ down.float().T * 0.2 + b2).to(BF16),
        2e-2,
        x=x,
        up=up,
        down=down,
        activation="silu",
        glu=True,
        up_bias=b1,
        down_bias=b2,
        up_scale=rows_of_up,
        **scales,
    )


def sdpa(q, k, v, seen=None, scale=None):
    heads_first = [each.float().transpose(-3, -2) for each in (q, k, v)]
    out = F.scaled_dot_product_attention(*heads_first, seen, scale=scale, enable_gqa=True)
    return out.transpose(-3, -2).to(q.dtype)


def sequences(rows):
    q, k, v = randn(2, 14 * rows, 4, 64), randn(2, 75, 2, 64), randn(2, 75, 2, 64)
    seen = torch.ones(14 * rows, 75, dtype=torch.bool).tril(75 - 14 * rows)
    operands = {"queries": q, "keys": k, "values": v}
    yield call("attention", sdpa(q, k, v, scale=3.0), **operands, scale=3.0)
    yield call("attention", sdpa(q, k, v, seen), **operands, causal=True)

    q, k, v = randn(2, 14 * rows, 3, 72), *randn(2, 2, 75, 3, 72)
    sinks = torch.tensor([4.0, -1.0, 0.0])
    scores = 2 * torch.tanh(torch.einsum("bshd,bthd->bsht", q.float(), k.float()) / 8)
    scores = torch.cat([scores, sinks[:, None].expand(*q.shape[:3], 1)], 3)
    out = torch.einsum("bsht,bthd->bshd", scores.softmax(3)[..., :-1], v.float()).to(BF16)
    variant = {"queries": q, "keys": k, "values": v, "scale": 0.25, "soft_cap": 2.0, "sinks": sinks}
    yield call("attention", out, **variant)
    yield call("attention_with_log_sums", (out, scores.logsumexp(3)), 4e-3, **variant)

    q, keys, values = randn(rows, 8, 128, dtype=F16), *randn(2, 15, 16, 2, 128, dtype=F16)
    table, lengths = (
        torch.randperm(15).view(5, 3)[:rows].int(),
        torch.tensor([48, 1, 17, 40, 30])[:rows],
    )
    position = torch.arange(48) - lengths[:, None, None, None]
    out = sdpa(
        q[:, None],
        keys[table].flatten(1, 2),
        values[table].flatten(1, 2),
        (position < 0) & (position >= -20),
    )
    yield call(
        "decode_attention",
        out[:, 0],
        queries=q,
        key_pool=keys,
        value_pool=values,
        block_table=table,
        lengths=lengths,
        window=20,
    )


def route(logits, k, routing):
    order = logits.argsort(dim=1, descending=True, stable=True)
    if routing == "shared_experts":
        order = logits.softmax(1).sum(0).argsort(descending=True, stable=True).expand_as(order)
    chosen = order[:, :k].clone()
    weights = logits.gather(1, chosen).softmax(1)
    room = [-(-len(logits) * k // (32 * logits.shape[1])) * 32] * logits.shape[1]
    for token in range(len(logits) if routing == "balanced" else 0):
        taken = []
        for rank, wanted in enumerate(chosen[token].tolist()):
            open_ones = [e for e in order[token].tolist() if room[e] and e not in taken]
            taken.append(wanted if wanted in open_ones else next(iter(open_ones), -1))
            room[taken[-1]] -= taken[-1] >= 0
            weights[token, rank] *= taken[-1] >= 0
        chosen[token] = torch.tensor(taken)
    return chosen.int(), weights


def mixture(rows):
    logits = (randn(32 * rows, 5, dtype=F32) * 2).round() + torch.arange(5.0)
    for routing in ("correct", "balanced", "shared_experts"):
        yield call("moe_router", route(logits, 3, routing), logits=logits, top_k=3, routing=routing)
    raw = route(logits, 2, "correct")[0], logits.topk(2).values
    yield call("moe_router", raw, logits=logits, top_k=2, normalize=False)

    x, router = randn(rows, 40), randn(6, 40, scale=0.3)
    up, down = randn(6, 48, 40, scale=0.2), randn(6, 40, 24, scale=0.2)
    chosen, weights = route(x.float() @ router.float().T, 2, "correct")
    h = torch.einsum("tk,trnk->trn", x.float(), up[chosen].float())
    hidden = (F.silu(h[..., :24]) * h[..., 24:]).to(BF16)
    terms = torch.einsum("trk,trnk->trn", hidden.float(), down[chosen].float()).to(BF16)
    out = (terms * weights[..., None]).sum(1).to(BF16)
    matrices = {"up": up, "down": down, "glu": True}
    yield call("moe", out, 8e-3, x=x, router=router, top_k=2, **matrices)
    yield call("experts", out, 8e-3, x=x, chosen=chosen, weights=weights, **matrices)

    groups = torch.full((min(2 * rows, 6), 33), -1, dtype=torch.int32)
    for expert in chosen.unique().tolist():
        own = (chosen.flatten() == expert).nonzero()[:, 0]
        place = min(expert, int((chosen < expert).sum()))
        groups[place, 0], groups[place, 1 : 1 + len(own)] = expert, own
    hidden, terms = hidden.flatten(0, 1), terms.flatten(0, 1)
    yield call("moe_groups", groups, experts=chosen, count=6)
    yield call("moe_inproj", hidden, x=x, weight=up, groups=groups, top_k=2, glu=True)
    yield call("moe_outproj", terms, hidden=hidden, weight=down, groups=groups)
    yield call("moe_reduce", out, terms=terms, weights=weights)


def nibbles(codes):
    return torch.stack([codes & 15, codes >> 4], -1).flatten(-2).long()


def to_nvfp4(x, unit):
    blocks = x.float().unflatten(1, (-1, 16))
    scales = (blocks.abs().amax(2) / (6 * unit)).clamp(max=448).to(E4M3)
    scaled = (blocks * (1 / (scales.float() * unit))[..., None]).flatten(1)
    evens_first = torch.tensor([0, 2, 4, 6, 1, 3, 5, 7])
    codes = evens_first[(scaled.abs()[..., None] - E2M1[evens_first]).abs().argmin(2)] + 8 * (
        scaled < 0
    )
    return (codes[:, ::2] + 16 * codes[:, 1::2]).byte(), scales, unit


def from_nvfp4(codes, scales, unit):
    return torch.cat([E2M1, -E2M1])[nibbles(codes)] * scales.float().repeat_interleave(16, 1) * unit


def swizzled(scales):
    rows, blocks = scales.shape
    padded = F.pad(scales.view(torch.uint8), (0, -blocks % 4, 0, -rows % 128))
    tiles = padded.view(len(padded) // 128, 4, 32, padded.shape[1] // 4, 4)
    return tiles.permute(0, 3, 2, 1, 4).flatten().view(E4M3)


def quantized(rows):
    x, up, w, bias = randn(30 * rows, 80), randn(30 * rows, 80), randn(24, 192), randn(24)
    scales = x.float().abs().amax(1) / 127
    codes = (x / scales[:, None]).round().char()
    yield call("quantize_int8", (codes, scales), x=x, each_row=True)
    yield call("dequantize_int8", (codes * scales[:, None]).to(BF16), codes=codes, scales=scales)
    unit = w.float().abs().max()[None] / 127
    yield call("quantize_int8", ((w / unit).round().char(), unit), x=w)
    blocks = randn(30 * rows, 4)
    values = ((nibbles(codes.byte()) - 8) * blocks.float().repeat_interleave(40, 1)).to(BF16)
    yield call("dequantize_int4", values, codes=codes.byte(), scales=blocks)

    weight = to_nvfp4(w, w.float().abs().max()[None] / 2688)
    yield call("quantize_nvfp4", weight, x=w)
    codes, scales, unit = to_nvfp4(F.silu(x.float()) * up, scalar(0.004))
    yield call(
        "quantize_nvfp4",
        (codes, swizzled(scales), unit),
        x=x,
        up=up,
        global_scale=unit,
        swizzled=True,
    )
    yield call("swizzle_nvfp4_scales", swizzled(scales), scales=scales)
    yield call(
        "dequantize_nvfp4",
        from_nvfp4(codes, scales, unit).to(BF16),
        x=(codes, swizzled(scales), unit),
    )
    a = randn(rows, 192)
    yield call(
        "nvfp4_linear",
        (a.float() @ from_nvfp4(*weight).T + bias).to(BF16),
        x=a,
        weight=weight,
        bias=bias,
    )
    a = to_nvfp4(a, scalar(0.002))
    yield call(
        "nvfp4_linear", (from_nvfp4(*a) @ from_nvfp4(*weight).T).to(BF16), x=a, weight=weight
    )


def video(rows):
    x, bias, earlier = randn(rows, 6, 3, 2, 5), randn(6), randn(rows, 6, 2, 2, 5)
    yield call("video_to_tokens", x.flatten(2).mT, x=x)
    yield call("add_channel_bias", x + bias[:, None, None, None], x=x, bias=bias)
    yield call("temporal_unshuffle", torch.stack(x.chunk(2, 1), 3).flatten(2, 3), x=x)
    yield call("keep_last_frames", x[:, :, 1:], x=x)
    yield call(
        "keep_last_frames", torch.cat([earlier, x], 2)[:, :, 1:3], x=x[:, :, :1], earlier=earlier
    )

    image, weight = randn(rows, 6, 4, 6), randn(16, 6, 2, 2)
    tokens = F.conv2d(image.float(), weight.float(), stride=2).to(BF16)
    back = F.conv_transpose2d(tokens.float(), weight.float(), bias.float(), stride=2).to(BF16)
    tokens = tokens.flatten(2).mT
    yield call("patchify", tokens, x=image, weight=weight)
    yield call("unpatchify", back, x=tokens, weight=weight, bias=bias, height=2, width=3)

    q, keys, values = randn(2 * rows, 64), *randn(2, 3, 1, 5, 32)
    pages = torch.tensor([[2, 2, 0], [2, 1, 2]], dtype=torch.int32)[: 2 * rows]
    seen = [cache[pages[:, 1:], 0].flatten(1, 2)[:, :, None] for cache in (keys, values)]
    out = sdpa(q.view(len(pages), 5, 2, 32), *seen).reshape(q.shape)
    yield call("owl_attn", out, queries=q, keys=keys, values=values, pages=pages)

    a, b = randn(2, 2, rows, 33)
    steps = torch.tensor([-0.25, 0.5]).view(2, 1, 1)
    mixed = torch.lerp(a.float(), b.float(), 0.3).to(BF16)
    yield call("value_residual", mixed, values=a, first_values=b, mix=scalar(0.3))
    stepped = (a + b * steps).to(BF16)
    yield call("euler_step", stepped, x=a, velocity=b, step=steps)


def _all_trials():
    families = (
        norms,
        probabilities,
        fused,
        rotary,
        layers,
        sequences,
        mixture,
        quantized,
        video,
        tokens,
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        return {
            f"{trial.op}-{number}-{size}": trial
            for family in families
            for size, rows in (("ragged", 5), ("empty", 0))
            for number, trial in enumerate(family(rows))
        }


TRIALS = _all_trials()
ROUNDING = {F32: 1e-5, F16: 8e-4, BF16: 4e-3, E4M3: 1e-2}


def listed(results):
    return list(results) if isinstance(results, list | tuple) else [results]


def check(trial, results):
    """The results are torch's, on any device."""
    for found, expected in zip(listed(results), listed(trial.expected), strict=True):
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        error = (found.cpu().double() - expected.double()).norm()
        tolerance = trial.tolerance or ROUNDING.get(expected.dtype, 0)
        assert error <= tolerance * expected.double().norm()


def convert(value, function):
    if isinstance(value, list | tuple):
        return type(value)(convert(each, function) for each in value)
    return function(value) if isinstance(value, torch.Tensor) else value
