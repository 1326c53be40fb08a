"""A model's settings."""

from __future__ import annotations

import json
import operator
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from quark.errors import InputError

_FORMATS = ("bf16", "fp8", "int8", "auto")
_CHOICES = {
    "linear": _FORMATS,
    "kv_cache": _FORMATS,
    "attn_compute": _FORMATS,
    "moe": _FORMATS,
    "accumulate": ("f32", "f16"),
}
_ALIASES = {"fp8w8a8": "fp8", "intw8a8": "int8"}


@dataclass(frozen=True)
class QuantConfig:
    """The precision of each part of the transformer: "bf16", "fp8" or "int8"."""

    linear: str = "bf16"
    kv_cache: str = "bf16"
    attn_compute: str = "bf16"
    moe: str = "bf16"
    """Of expert layers, if there are any."""
    accumulate: str = "f32"
    """Or "f16", for short runs of products of halves, which GeForce cards sum twice as fast."""
    bf16_layers: tuple[int, ...] = ()
    """Layers that stay wholly in bf16, counted from 0."""

    def __post_init__(self) -> None:
        for part, allowed in _CHOICES.items():
            if (value := getattr(self, part)) not in allowed:
                choices = " or ".join(map(repr, allowed))
                raise InputError(f"quant's {part} must be {choices}, but is {value!r}")
        try:
            layers = tuple(sorted(set(map(operator.index, self.bf16_layers))))
        except TypeError:
            raise InputError(
                f"quant's bf16_layers must be a list of integers, but is {self.bf16_layers!r}"
            ) from None
        object.__setattr__(self, "bf16_layers", layers)

    @classmethod
    def parse(cls, quant: Quant) -> QuantConfig:
        """From None, a mode, parts, or both: "auto", "linear=fp8" or "int8,accumulate=f16"."""
        if isinstance(quant, QuantConfig):
            return quant
        first, *rest = ("bf16" if quant is None else str(quant)).split(",")
        mode = _ALIASES.get(first, first)
        if mode not in _FORMATS:
            mode, rest = "bf16", [first, *rest]
        chosen = {part: value for part, _, value in (item.partition("=") for item in rest)}
        has_repeats = len(chosen) < len(rest)
        layers = chosen.pop("bf16_layers").split("+") if "bf16_layers" in chosen else []
        if has_repeats or not set(chosen) <= set(_CHOICES) or not all(map(str.isdecimal, layers)):
            raise InputError(
                f"unknown quant {quant!r}: give None, 'bf16', 'fp8', 'int8', 'auto', a "
                "QuantConfig, or a list such as 'linear=fp8,kv_cache=bf16'"
            )
        parts = _parts_of(mode, chosen.get("attn_compute", mode)) | {"moe": mode} | chosen
        return cls(**parts, bf16_layers=tuple(map(int, layers)))

    def native(self) -> str:
        """By its mode's name where it can, since a mode adapts to the model's shapes."""
        parts = {part: getattr(self, part) for part in _parts_of("bf16")}
        mode = "auto" if "auto" in (*parts.values(), self.moe) else "bf16"
        if parts == _parts_of(self.linear):
            mode = self.linear
        others = [f"{part}={own}" for part, own in parts.items() if own != _parts_of(mode)[part]]
        others += [f"moe={self.moe}"] * (self.moe != mode)
        if self.bf16_layers:
            others.append("bf16_layers=" + "+".join(map(str, self.bf16_layers)))
        return ",".join([mode, *others, f"accumulate={self.accumulate}"])


def _parts_of(mode: str, attention: str | None = None) -> dict[str, str]:
    """The cache is int8 only where attention is."""
    cache = "bf16" if mode == "int8" and attention not in (None, mode) else mode
    return {"linear": mode, "kv_cache": cache, "attn_compute": mode}


Quant = str | QuantConfig | None


class Waypoint15Config(Mapping[str, Any]):
    """Keys of a `config.yaml`, as attributes and as items, and `quant`.

    A loaded model's `model_cfg` has them all. Given as `config_overrides`, one has those to change.
    """

    def __init__(self, *, quant: Quant = None, **keys: Any) -> None:
        self.__dict__["_keys"] = {**keys, "quant": QuantConfig.parse(quant)}

    @property
    def quant(self) -> QuantConfig:
        return self["quant"]

    def __getattr__(self, key: str) -> Any:
        try:
            return self.__dict__["_keys"][key]
        except KeyError:
            raise AttributeError(f"the config has no key {key!r}") from None

    def __setattr__(self, key: str, value: Any) -> None:
        self._keys[key] = QuantConfig.parse(value) if key == "quant" else value

    def __getitem__(self, key: str) -> Any:
        return self._keys[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)

    def __repr__(self) -> str:
        return f"Waypoint15Config({', '.join(f'{key}={value!r}' for key, value in self.items())})"


def to_json(overrides: Mapping[str, Any]) -> str:
    def plain(value: Any) -> Any:
        if isinstance(value, os.PathLike):
            return os.fsdecode(value)
        if hasattr(value, "tolist"):
            return value.tolist()
        if isinstance(value, Mapping):
            return dict(value)
        if isinstance(value, Iterable):
            return list(value)
        raise InputError(f"a config cannot hold {value!r}")

    return json.dumps(dict(overrides), default=plain, ensure_ascii=False) if overrides else ""
