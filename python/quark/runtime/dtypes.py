from __future__ import annotations

from typing import Any

import numpy as np

from quark.errors import InputError

NUMPY: dict[str, np.dtype[Any]] = {
    "f32": np.dtype(np.float32),
    "f16": np.dtype(np.float16),
    "i32": np.dtype(np.int32),
    "i8": np.dtype(np.int8),
    "u8": np.dtype(np.uint8),
}
"""Those that numpy has too."""
SIZES = {"bf16": 2, "e4m3": 1} | {name: dtype.itemsize for name, dtype in NUMPY.items()}
FLOATS = ("f32", "f16", "bf16", "e4m3")
_NAMES = {
    **{name: name for name in (*NUMPY, *FLOATS)},
    **{dtype.name: name for name, dtype in NUMPY.items()},
    "bfloat16": "bf16",
    "float8_e4m3fn": "e4m3",
    "fp8": "e4m3",
}


def dtype_name(dtype: object) -> str:
    """quark's name for one of its own, numpy's or torch's types."""
    text = dtype.__name__ if isinstance(dtype, type) else str(dtype).removeprefix("torch.")
    if text not in _NAMES:
        raise InputError(f"dtype must be f32, f16, bf16, e4m3, i32, i8 or u8, but is {dtype!r}")
    return _NAMES[text]
