"""Making torch's ops of the functions of `quark.functional`."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from quark.errors import InputError
from quark.torch import _eager
from quark.torch._no_gradient import refuse_gradients, refusing_gradients
from quark.torch._visit import call

_AUTOCAST_TYPES = (torch.float32, torch.float16, torch.bfloat16)


def _copy_to(out: Tensor, result: Tensor, name: str) -> Tensor:
    if (out.shape, out.dtype, out.device) != (result.shape, result.dtype, result.device):
        raise InputError(
            f"{name}: 'out' must be {result.dtype} {list(result.shape)} on {result.device}, but is "
            f"{out.dtype} {list(out.shape)} on {out.device}"
        )
    return out.copy_(result)


def _autocast(value: Any) -> Any:
    if not isinstance(value, Tensor) or value.dtype not in _AUTOCAST_TYPES:
        return value
    kind = value.device.type
    is_on = kind in ("cpu", "cuda") and torch.is_autocast_enabled(kind)
    return value.to(torch.get_autocast_dtype(kind)) if is_on else value


def _front(
    registered: Any,
    function: Callable[..., Any],
    fake: Callable[..., Any],
    autocasts: Sequence[str],
) -> Any:
    """What users call. It takes `out`, and goes round torch's dispatcher where it can."""
    signature = inspect.signature(fake)
    defaults = {name: each.default for name, each in signature.parameters.items()}
    required = [name for name, value in defaults.items() if value is inspect.Parameter.empty]
    cast_indices = [list(defaults).index(name) for name in autocasts]
    has_one_result = signature.return_annotation in (Tensor, "Tensor")

    @functools.wraps(fake)
    def front(*args: Any, out: Tensor | None = None, **kwargs: Any) -> Any:
        if out is not None and not has_one_result:
            raise TypeError(f"{fake.__name__} has several results, and takes no 'out'")
        if torch.compiler.is_compiling() or not _eager.is_plain_call(
            (*args, out, *kwargs.values())
        ):
            args = tuple(
                _autocast(each) if index in cast_indices else each
                for index, each in enumerate(args)
            )
            kwargs = {
                key: _autocast(each) if key in autocasts else each for key, each in kwargs.items()
            }
            result = registered(*args, **kwargs)
        else:
            arguments = {**defaults, **dict(zip(defaults, args)), **kwargs}
            is_bound = (
                len(args) <= len(defaults) == len(arguments)
                and all(arguments[name] is not inspect.Parameter.empty for name in required)
                and (not kwargs or kwargs.keys().isdisjoint(list(defaults)[: len(args)]))
            )
            if not is_bound:
                signature.bind(*args, **kwargs)  # It says what is wrong.
            result = _eager.run(function, arguments, out=out)
            if out is not None and result is out:
                torch.autograd.graph.increment_version(out)
        return result if out is None or result is out else _copy_to(out, result, fake.__name__)

    front.__doc__ = function.__doc__
    front.__dict__["registered"] = registered
    return front


def op(
    function: Callable[..., Any], mutates: Sequence[str] = (), autocasts: Sequence[str] = ()
) -> Callable[[Callable[..., Any]], Any]:
    """Registers `function` under the name and signature of its fake, which it decorates.

    `autocasts` names the operands that `torch.autocast` brings to its type.
    """

    def register(fake: Callable[..., Any]) -> Any:
        signature = inspect.signature(fake)
        name = fake.__name__

        def refuse_tangents() -> None:
            # torch would take a custom op's tangents for zeros.
            if forward_ad._current_level >= 0:
                raise InputError(f"{name} has no forward-mode derivative")

        def run(*args: Any, **kwargs: Any) -> Any:
            refuse_tangents()
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            if mutates or any(isinstance(each, list | tuple) for each in bound.arguments.values()):
                return call(function, bound.arguments)
            return _eager.run(function, bound.arguments)

        def trace(*args: Any, **kwargs: Any) -> Any:
            refuse_tangents()
            return fake(*args, **kwargs)

        schema = torch.library.infer_schema(fake, mutates_args=mutates)
        registered = torch.library.custom_op(
            f"quark::{'_' if mutates else ''}{name}",
            functools.wraps(fake)(run),
            mutates_args=mutates,
            schema=schema,
        )
        registered.register_fake(trace)
        registered.__doc__ = function.__doc__
        if not mutates:
            refuse_gradients(registered, name)
            return _front(registered, function, fake, autocasts)
        # A custom op that writes its operands cannot take part in autograd, so a composite does.
        guarded = refusing_gradients(registered, fake, mutates)
        torch.library.define(f"quark::{name}", schema)
        torch.library.impl(f"quark::{name}", "CompositeImplicitAutograd", guarded)
        return guarded

    return register
