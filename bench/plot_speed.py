"""Draws docs/speed.svg from the first table in docs/performance.md. It needs matplotlib."""

from __future__ import annotations

import re
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).resolve().parents[1] / "docs"
ROW = re.compile(r"^\| (\d+p) \| (bf16|fp8) \| ([\d.]+) \| ([\d.]+) \| ([\d.]+)x", re.M)
SERIES = (("PyTorch", 3, "#9aa3ad"), ("quark", 2, "#1769c2"))
BAR = 0.38


def main() -> None:
    rows = ROW.findall((DOCS / "performance.md").read_text())
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "quark", "font.size": 11})
    figure, axes = plt.subplots(figsize=(7, 3.4), layout="constrained")
    for offset, (name, column, color) in enumerate(SERIES):
        places = [index + offset * BAR for index in range(len(rows))]
        bars = axes.barh(places, [float(row[column]) for row in rows], BAR, color=color, label=name)
        gains = [f" ({row[4]}x)" if name == "quark" else "" for row in rows]
        labels = [row[column] + gain for row, gain in zip(rows, gains, strict=True)]
        axes.bar_label(bars, labels, padding=4)
    axes.set_yticks(
        [index + BAR / 2 for index in range(len(rows))], [" ".join(row[:2]) for row in rows]
    )
    axes.invert_yaxis()
    axes.margins(x=0.1)
    axes.set_xlabel("Milliseconds for a step of four frames, on an H200")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    figure.savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
