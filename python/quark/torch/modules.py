from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from quark.torch.ops import E4M3, mlp

LARGEST_E4M3 = 448.0


def _scale_for(values: Tensor, dim: int | None = None) -> Tensor:
    peaks = values.float().abs().amax(dim=() if dim is None else dim)
    return peaks.clamp_min(1e-12) / LARGEST_E4M3


class Fp8Mlp(nn.Module):
    """For inference, in place of `Linear`, `GELU(approximate="tanh")`, `Linear`.

    Weights get a scale for each row. The input and the hidden layer get one each, so that values
    of up to `headroom` times those that `sample` gives are not clipped. `fast_accum` is as in
    `linear`.
    """

    def __init__(
        self,
        up: nn.Linear,
        down: nn.Linear,
        sample: Tensor,
        headroom: float = 4,
        fast_accum: bool = False,
    ) -> None:
        super().__init__()
        self.fast_accum = fast_accum
        with torch.no_grad():
            hidden = functional.gelu(up(sample), approximate="tanh")
            self.register_buffer("x_scale", headroom * _scale_for(sample))
            self.register_buffer("hidden_scale", headroom * _scale_for(hidden))
            for name, layer in (("up", up), ("down", down)):
                scales = _scale_for(layer.weight, 1)
                self.register_buffer(name, (layer.weight / scales[:, None]).to(E4M3))
                self.register_buffer(f"{name}_scale", scales)
                self.register_buffer(
                    f"{name}_bias", None if layer.bias is None else layer.bias.clone()
                )

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Fp8Mlp:
        """`to` and `half` would widen the weights and round the scales, so only moves apply."""
        return super()._apply(lambda own: own.to(fn(own.new_empty(0)).device), recurse)

    def forward(self, x: Tensor) -> Tensor:
        return mlp(
            x,
            self.up,
            self.down,
            up_bias=self.up_bias,
            down_bias=self.down_bias,
            x_scale=self.x_scale,
            up_scale=self.up_scale,
            hidden_scale=self.hidden_scale,
            down_scale=self.down_scale,
            constant_weights=True,
            fast_accum=self.fast_accum,
        )
