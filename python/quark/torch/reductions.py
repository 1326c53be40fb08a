"""The ops that have gradients. As in `ops`, a decorated function is the op's fake."""

from typing import Any

import torch
from torch import Tensor

from quark import functional as qf
from quark.errors import InputError
from quark.functional.norms import EPSILON
from quark.runtime.tensor import QuarkTensor
from quark.torch._bridge import op
from quark.torch._derived import OPS
from quark.torch._no_gradient import no_gradient
from quark.torch.ops import result_like


@op(qf.rmsnorm)
def rmsnorm(
    x: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = EPSILON,
    out_scale: Tensor | None = None,
) -> Tensor:
    return result_like(x, out_scale)


@op(qf.layernorm)
def layernorm(
    x: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = EPSILON,
    out_scale: Tensor | None = None,
) -> Tensor:
    return result_like(x, out_scale)


@op(qf.norm_with_statistics)
def norm_with_statistics(
    x: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    centered: bool = False,
    eps: float = EPSILON,
) -> tuple[Tensor, Tensor, Tensor]:
    means = x.new_empty(x.shape[:-1], dtype=torch.float32)
    return result_like(x), means, torch.empty_like(means)


def _present_gradients(**arguments: Any) -> list[QuarkTensor]:
    return [each for each in qf.norm_backward(**arguments) if each is not None]


@op(_present_gradients)
def norm_backward(
    out_gradient: Tensor,
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    centered: bool,
    eps: float,
) -> list[Tensor]:
    return [each.new_empty(each.shape) for each in (x, weight, bias) if each is not None]


def _differentiate_norm(norm: Any, centered: bool) -> None:
    def remember(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        *tensors, ctx.eps, out_scale = inputs
        ctx.is_scaled = out_scale is not None
        ctx.save_for_backward(*tensors)

    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        saved = ctx.saved_tensors
        if ctx.is_scaled:
            gradient = no_gradient(
                gradient, "a norm with an 'out_scale'", gradient.shape, saved[0].dtype
            )
        found = iter(norm_backward(gradient, *saved, centered, ctx.eps))
        return *[None if each is None else next(found) for each in saved], None, None

    norm.registered.register_autograd(backward, setup_context=remember)


softmax = OPS["softmax"]


@op(qf.softmax_backward)
def softmax_backward(out_gradient: Tensor, out: Tensor) -> Tensor:
    return out.new_empty(out.shape)


@op(qf.cross_entropy_with_log_sums)
def cross_entropy_with_log_sums(
    logits: Tensor, targets: Tensor, ignore_index: int
) -> tuple[Tensor, Tensor]:
    losses = logits.new_empty(logits.shape[:-1], dtype=torch.float32)
    return losses, torch.empty_like(losses)


@op(qf.cross_entropy_backward)
def cross_entropy_backward(
    loss_gradients: Tensor,
    logits: Tensor,
    targets: Tensor,
    log_sums: Tensor,
    ignore_index: int,
    log_sum_gradients: Tensor | None = None,
) -> Tensor:
    return logits.new_empty(logits.shape)


def cross_entropy(
    logits: Tensor,
    targets: Tensor,
    ignore_index: int = -100,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """As torch's, but the classes are the last axis, and the loss is f32."""
    if reduction not in ("mean", "sum", "none"):
        raise InputError(f"'reduction' must be mean, sum or none, but is {reduction!r}")
    if weight is not None and weight.shape != logits.shape[-1:]:
        raise InputError(f"'weight' must be [{logits.shape[-1]}], but is {list(weight.shape)}")
    losses, _ = cross_entropy_with_log_sums(logits, targets, ignore_index)
    shares = None if weight is None and reduction != "mean" else targets != ignore_index
    if weight is not None:
        shares = torch.where(shares, weight.float()[targets.clamp(0, len(weight) - 1)], 0)
        losses = losses * shares
    if reduction == "none":
        return losses
    return losses.sum() if shares is None or reduction == "sum" else losses.sum() / shares.sum()


def _remember_loss(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    *tensors, ctx.ignore_index = inputs
    ctx.save_for_backward(*tensors, output[1])


def _loss_backward(ctx: Any, gradient: Tensor, of_log_sums: Tensor) -> tuple[Tensor, None, None]:
    found = cross_entropy_backward(gradient, *ctx.saved_tensors, ctx.ignore_index, of_log_sums)
    return found, None, None


_differentiate_norm(rmsnorm, centered=False)
_differentiate_norm(layernorm, centered=True)
softmax.registered.register_autograd(
    lambda ctx, gradient: softmax_backward(gradient, *ctx.saved_tensors),
    setup_context=lambda ctx, inputs, output: ctx.save_for_backward(output),
)
cross_entropy_with_log_sums.registered.register_autograd(
    _loss_backward, setup_context=_remember_loss
)

__all__ = [
    "cross_entropy",
    "cross_entropy_backward",
    "cross_entropy_with_log_sums",
    "layernorm",
    "norm_backward",
    "norm_with_statistics",
    "rmsnorm",
    "softmax",
    "softmax_backward",
]
