from __future__ import annotations

import operator
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from quark import _native
from quark.errors import InputError


@dataclass
class CtrlInput:
    """What the player does during one step. The default is no input."""

    button: Collection[int] = field(default_factory=set)
    """Windows virtual-key codes: W is 87, space 32, the left mouse button 1."""
    mouse: Sequence[float] = (0.0, 0.0)
    """Pixels moved during the step, times `model_cfg.mouse_scale`. Positive is right and down."""
    scroll_wheel: int = 0
    """Only its sign counts."""


def to_native(ctrl: CtrlInput | None) -> _native.Control:
    """Another engine's object with the same three attributes will do."""
    if ctrl is None:
        ctrl = CtrlInput()
    try:
        buttons = {operator.index(code) for code in ctrl.button}
        dx, dy = map(float, ctrl.mouse)
        scroll = float(ctrl.scroll_wheel)
        return _native.Control(buttons, dx, dy, (scroll > 0) - (scroll < 0))
    except (AttributeError, TypeError, ValueError):
        raise InputError(
            "a control needs key codes as `button`, two numbers as `mouse` and one as "
            f"`scroll_wheel`, but got {ctrl!r}"
        ) from None
