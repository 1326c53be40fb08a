"""Draws one layer of a trace that `quark bench --trace` wrote. It needs matplotlib."""

from __future__ import annotations

import argparse
import json
from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.patches import Patch

COLORS = {
    "set-up": "#333333",
    "grid wait": "#d9dde2",
    "first loads": "#f0a832",
    "main loop": "#1769c2",
    "epilogue": "#c8372d",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", type=Path)
    parser.add_argument("picture", type=Path)
    parser.add_argument("--layer", type=int, default=52, help="counted through all passes")
    args = parser.parse_args()
    events = json.loads(args.trace.read_text())["traceEvents"]
    kernels = [event for event in events if event.get("cat") == "kernel"]
    firsts = [index for index, kernel in enumerate(kernels) if kernel["name"].startswith("qkv")]
    shown = kernels[firsts[args.layer] - 1 : firsts[args.layer + 1]]
    ends = [kernel["ts"] + kernel["dur"] for kernel in shown]
    left, right = ends[0] - 1, ends[-1] + 1

    figure, axes = plt.subplots(figsize=(11, 4.2), layout="constrained")
    multiprocessor = 0
    for event in events:
        if event.get("cat") == "block":
            multiprocessor = event["args"]["sm"]
        elif event.get("cat") == "phase" and left - event["dur"] < event["ts"] < right:
            color = COLORS.get(event["name"], COLORS["main loop"])
            axes.barh(multiprocessor, event["dur"], 1, event["ts"] - ends[0], color=color)
    for kernel, begin, end in zip(shown[1:], ends, ends[1:], strict=False):
        label = "\n".join(kernel["name"].split()[:2])
        axes.text((begin + end) / 2 - ends[0], -2, label, ha="center", va="bottom")
    axes.set(xlim=(-1, right - ends[0]), xlabel="Microseconds", ylabel="Multiprocessor")
    axes.margins(y=0)
    axes.invert_yaxis()
    keys = [Patch(color=color, label=name) for name, color in COLORS.items()]
    figure.legend(handles=keys, loc="outside lower center", ncols=len(keys), frameon=False)
    figure.savefig(args.picture, metadata={"Software": None})


if __name__ == "__main__":
    main()
