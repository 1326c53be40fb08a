"""quark on a Ray cluster. It needs `quark-cpp[ray]` on every node.

`app` builds a Ray Serve application, and `generate` spreads a list of jobs. Ray places the work and
restarts what dies. On each GPU the `quark` program does the rest.
"""

try:
    import ray.serve  # noqa: F401
except ImportError as error:
    raise ImportError("quark.ray needs Ray: pip install 'quark-cpp[ray]'") from error

from quark.ray.jobs import generate
from quark.ray.serving import app

__all__ = ["app", "generate"]
