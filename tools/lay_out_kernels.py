"""Lays the installed quark out in a folder that Hugging Face's `kernels` can load.

python tools/lay_out_kernels.py quark-kernels
ops = kernels.get_local_kernel(Path("quark-kernels"))  # The names of `quark.torch`.

The copy suits this Python version and platform, and any torch.
"""

from __future__ import annotations

import argparse
import json
import shutil
from pathlib import Path

import quark

LOADER = '''"""`quark.torch`, from the copy beside this file unless quark is imported already."""

import sys
from pathlib import Path

sys.path.insert(0, _here := str(Path(__file__).parent))
try:
    from quark.torch import *  # noqa: F403
finally:
    sys.path.remove(_here)
'''


def lay_out(folder: Path) -> None:
    left_out = shutil.ignore_patterns("__pycache__", "bin", "share")
    for backend in ("cpu", "cuda"):
        variant = folder / "build" / f"torch-{backend}"
        shutil.copytree(
            Path(quark.__file__).parent, variant / "quark", ignore=left_out, dirs_exist_ok=True
        )
        (variant / "__init__.py").write_text(LOADER)
        metadata = {
            "name": "quark-kernels",
            "id": f"_quark_kernels_{backend}_{quark.__version__.replace('.', '_')}",
            "version": 1,
            "license": "GPL-3.0-or-later",
            "python-depends": [],
            "backend": {"type": backend},
        }
        (variant / "metadata.json").write_text(json.dumps(metadata, indent=2) + "\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    lay_out(parser.parse_args().folder)
