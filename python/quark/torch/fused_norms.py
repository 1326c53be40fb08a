"""The norms with work fused around them. Their backward passes leave that work to torch."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from quark import functional as qf
from quark.functional.norms import EPSILON
from quark.torch._bridge import op
from quark.torch._no_gradient import no_gradient
from quark.torch.ops import result_like
from quark.torch.reductions import layernorm, norm_backward, rmsnorm

_ACTIVATIONS: dict[str | None, Callable[[Tensor], Tensor]] = {
    None: lambda x: x,
    "none": lambda x: x,
    "relu": F.relu,
    "silu": F.silu,
    "gelu": lambda x: F.gelu(x, approximate="tanh"),
    "exact_gelu": F.gelu,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "soft_clamp": lambda x: 3 * torch.tanh(x / 3),
}


@op(qf.ada_rmsnorm)
def ada_rmsnorm(
    x: Tensor,
    scale: Tensor,
    shift: Tensor,
    weight: Tensor | None = None,
    eps: float = EPSILON,
    activation: str | None = None,
    out_scale: Tensor | None = None,
) -> Tensor:
    return result_like(x, out_scale)


@op(qf.residual_norm)
def residual_norm(
    x: Tensor,
    residual: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    gate: Tensor | None = None,
    scale: Tensor | None = None,
    shift: Tensor | None = None,
    centered: bool = False,
    eps: float = EPSILON,
    out_scale: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    return result_like(x, out_scale), residual.new_empty(residual.shape)


def _by_row(table: Tensor, x: Tensor) -> Tensor:
    """In f32, and broadcasting against x even if it has a row for each group."""
    if table.ndim == x.ndim == 2 and 1 < len(table) != len(x):
        table = table.repeat_interleave(len(x) // len(table), 0)
    return table.float()


def _pull_back(
    function: Callable[..., Tensor], gradient: Tensor, **given: Tensor | None
) -> dict[str, Tensor]:
    present = {name: each for name, each in given.items() if each is not None}
    result, pull = torch.func.vjp(lambda own: function(**own), present)
    return pull(gradient.to(result.dtype))[0]


def _norm_gradients(ctx: Any, gradient: Tensor, h: Tensor, saved: Any) -> dict[str, Tensor]:
    """Of h, the weight, the bias, the scale and the shift, where they are present."""
    weight, bias, scale, shift = map(saved.get, ("weight", "bias", "scale", "shift"))
    if ctx.is_scaled:
        gradient = no_gradient(gradient, "a norm with an 'out_scale'", gradient.shape, h.dtype)

    def modulate(y: Tensor, scale: Tensor | None = None, shift: Tensor | None = None) -> Tensor:
        y = y if scale is None else y * (1 + _by_row(scale, y))
        return _ACTIVATIONS[ctx.activation](y if shift is None else y + _by_row(shift, y))

    found = {}
    if scale is not None or shift is not None:
        y = (layernorm if ctx.centered else rmsnorm)(h.float(), weight, bias, ctx.eps)
        found = _pull_back(modulate, gradient, y=y, scale=scale, shift=shift)
        gradient = found["y"]
    names = ["h", *(name for name in ("weight", "bias") if saved.get(name) is not None)]
    return found | dict(zip(names, norm_backward(gradient, h, weight, bias, ctx.centered, ctx.eps)))


_OF_ADA = ("h", "scale", "shift", "weight")
_OF_RESIDUAL = ("x", "residual", "weight", "bias", "gate", "scale", "shift")


def _remember_ada(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    *tensors, ctx.eps, ctx.activation, out_scale = inputs
    ctx.centered, ctx.is_scaled = False, out_scale is not None
    ctx.save_for_backward(*tensors)


def _ada_backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    saved = dict(zip(_OF_ADA, ctx.saved_tensors))
    found = _norm_gradients(ctx, gradient, saved["h"], saved)
    return *map(found.get, _OF_ADA), None, None, None


def _remember_residual(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    *tensors, ctx.centered, ctx.eps, out_scale = inputs
    ctx.activation, ctx.is_scaled = None, out_scale is not None
    saved = dict(zip(_OF_RESIDUAL, tensors))
    saved |= {"residual": output[1], "x": None if saved["gate"] is None else saved["x"]}
    ctx.save_for_backward(*saved.values())


def _residual_backward(ctx: Any, gradient: Tensor, of_sum: Tensor) -> tuple[Tensor | None, ...]:
    saved = dict(zip(_OF_RESIDUAL, ctx.saved_tensors))
    found = _norm_gradients(ctx, gradient, saved["residual"], saved)
    found["x"] = found["residual"] = found["h"] + of_sum
    if saved["gate"] is not None:
        found |= _pull_back(
            lambda x, gate: x * _by_row(gate, x), found["x"], x=saved["x"], gate=saved["gate"]
        )
    return *map(found.get, _OF_RESIDUAL), None, None, None


ada_rmsnorm.registered.register_autograd(_ada_backward, setup_context=_remember_ada)
residual_norm.registered.register_autograd(_residual_backward, setup_context=_remember_residual)

__all__ = ["ada_rmsnorm", "residual_norm"]
