"""Tensors, and how their ops run."""

from quark.runtime.device import Graph, capture_graph, max_autotune, synchronize
from quark.runtime.tensor import QuarkTensor

__all__ = ["Graph", "QuarkTensor", "capture_graph", "max_autotune", "synchronize"]
