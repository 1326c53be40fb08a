"""A backward pass that fails only if it runs.

torch.compile traces one whenever an input requires a gradient, even for inference.
"""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from quark.errors import InputError


@torch.library.custom_op("quark::_no_gradient", mutates_args=())
def no_gradient(gradient: Tensor, what: str, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    raise InputError(f"{what} has no gradient")


no_gradient.register_fake(
    lambda gradient, what, shape, dtype: gradient.new_empty(shape, dtype=dtype)
)


def refuse_gradients(op: Any, name: str) -> None:
    def kind_of(value: Any) -> Any:
        if isinstance(value, list | tuple) and all(isinstance(each, Tensor) for each in value):
            return [kind_of(each) for each in value]
        is_wanted = isinstance(value, Tensor) and value.requires_grad
        return (value.shape, value.dtype) if is_wanted else None

    def remember(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.kinds = [kind_of(each) for each in inputs]

    def backward(ctx: Any, *gradients: Any) -> tuple[Any, ...]:
        flat = [
            each for given in gradients for each in (given if isinstance(given, list) else [given])
        ]
        cause = next(each for each in flat if each is not None)

        def refusal(kind: Any) -> Any:
            if isinstance(kind, list):
                return [refusal(each) for each in kind]
            return kind and no_gradient(cause, name, *kind)

        # Trailing defaults are among the inputs, and not among those that get gradients.
        return tuple(refusal(ctx.kinds[: len(ctx.needs_input_grad)]))

    op.register_autograd(backward, setup_context=remember)


@torch.library.custom_op("quark::_made_from", mutates_args=())
def _made_from(sources: Sequence[Tensor], shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    return sources[0].new_empty(shape, dtype=dtype)


_made_from.register_fake(lambda sources, shape, dtype: sources[0].new_empty(shape, dtype=dtype))
refuse_gradients(_made_from, "an op that writes a cache")


def refusing_gradients(op: Any, fake: Callable[..., Any], mutates: Sequence[str]) -> Any:
    """For an op that writes its operands, which torch would quietly leave detached."""
    names = list(inspect.signature(fake).parameters)

    @functools.wraps(fake)
    def run(*args: Any, **kwargs: Any) -> Any:
        given = {**dict(zip(names, args)), **kwargs}
        sources = [
            each for each in given.values() if isinstance(each, Tensor) and each.requires_grad
        ]
        if not (sources and torch.is_grad_enabled()):
            return op(*args, **kwargs)
        with torch.no_grad():
            result = op(*args, **kwargs)
        for written in [result, *[given[key] for key in mutates]]:
            if written is not None:
                # Writing no element is enough to put the refusal in its history.
                written[:0] = _made_from(sources, written[:0].shape, written.dtype)
        return result

    return run
