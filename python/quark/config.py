"""A model's settings."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Any

from quark.errors import InputError

_ALIASES = {"fp8w8a8": "fp8"}


@dataclass(frozen=True)
class QuantConfig:
    """The precision of each part of the transformer: "bf16" or "fp8"."""

    linear: str = "bf16"
    kv_cache: str = "bf16"
    attn_compute: str = "bf16"
    moe: str = "bf16"
    """Of expert layers, which a dense model has none of."""

    def __post_init__(self) -> None:
        for part, value in asdict(self).items():
            if value not in ("bf16", "fp8"):
                raise InputError(f"quant's {part} must be 'bf16' or 'fp8', but is {value!r}")

    @classmethod
    def parse(cls, quant: Quant) -> QuantConfig:
        """From None, "bf16", "fp8", or a list such as "linear=fp8,kv_cache=bf16"."""
        if isinstance(quant, QuantConfig):
            return quant
        text = "bf16" if quant is None else _ALIASES.get(str(quant), str(quant))
        parts = list(asdict(cls()))
        if text in ("bf16", "fp8"):
            return cls(**dict.fromkeys(parts, text))
        settings = [setting.partition("=") for setting in text.split(",")]
        chosen = {part: value for part, _, value in settings}
        if len(chosen) < len(settings) or not set(chosen) <= set(parts):
            raise InputError(
                f"unknown quant {quant!r}: give None, 'bf16', 'fp8', a QuantConfig, or a list such "
                "as 'linear=fp8,kv_cache=bf16'"
            )
        return cls(**chosen)

    def native(self) -> str:
        return f"linear={self.linear},kv_cache={self.kv_cache},attn_compute={self.attn_compute}"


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
