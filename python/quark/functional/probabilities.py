"""Cross-entropy, and the gradient of softmax, over the last axis."""

from __future__ import annotations

from quark.functional._rows import RowCall
from quark.runtime.tensor import QuarkTensor


def softmax_backward(out_gradient: QuarkTensor, out: QuarkTensor) -> QuarkTensor:
    """The gradient of x, where `out` is softmax(x)."""
    call = RowCall("softmax_backward", out=out, out_gradient=out_gradient)
    result = call.new(out.shape, out.dtype)
    call.run(
        "softmax_gradient",
        out=call.rows(out),
        out_gradient=call.matching("out_gradient", out_gradient),
        x_gradient=call.rows(result),
    )
    return result


def _for_each_row(call: RowCall, key: str, tensor: QuarkTensor) -> QuarkTensor:
    shape = call.first.shape[:-1]
    call.check(tensor.shape == shape, f"'{key}' must be {list(shape)}, but is {tensor}")
    return tensor.reshape(tensor.size)


def cross_entropy_with_log_sums(
    logits: QuarkTensor, targets: QuarkTensor, ignore_index: int = -100
) -> tuple[QuarkTensor, QuarkTensor]:
    """The losses, and log(sum(exp(logits))), which `cross_entropy_backward` needs."""
    call = RowCall("cross_entropy", logits=logits, targets=targets)
    losses, log_sums = (call.new(logits.shape[:-1], "f32") for _ in range(2))
    call.run(
        "cross_entropy",
        logits=call.rows(logits),
        targets=_for_each_row(call, "targets", targets),
        ignore_index=ignore_index,
        losses=losses.reshape(losses.size),
        log_sums=log_sums.reshape(losses.size),
    )
    return losses, log_sums


def cross_entropy(
    logits: QuarkTensor, targets: QuarkTensor, ignore_index: int = -100
) -> QuarkTensor:
    """Each row's loss, in f32. It is 0 for `ignore_index`, and NaN for any other bad i32 target."""
    return cross_entropy_with_log_sums(logits, targets, ignore_index)[0]


def cross_entropy_backward(
    loss_gradients: QuarkTensor,
    logits: QuarkTensor,
    targets: QuarkTensor,
    log_sums: QuarkTensor,
    ignore_index: int = -100,
    *,
    log_sum_gradients: QuarkTensor | None = None,
    out: QuarkTensor | None = None,
) -> QuarkTensor:
    """The gradient of the logits. `out` may be `logits`, which saves their size in memory.

    `log_sum_gradients` are for a loss that uses the log-sums too, as a z-loss does.
    """
    vectors = {"targets": targets, "log_sums": log_sums, "loss_gradients": loss_gradients}
    if log_sum_gradients is not None:
        vectors["log_sum_gradients"] = log_sum_gradients
    call = RowCall("cross_entropy_backward", False, logits=logits, out=out, **vectors)
    result = call.result(logits.shape, logits.dtype, out)
    rows = call.rows(logits)
    call.run(
        "cross_entropy_gradient",
        logits=rows,
        **{key: _for_each_row(call, key, vector) for key, vector in vectors.items()},
        ignore_index=ignore_index,
        logits_gradient=call.written(result, [rows]),
    )
    return result
