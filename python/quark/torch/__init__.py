"""quark's ops for PyTorch. Importing this registers them as `torch.ops.quark`.

They compute what their namesakes in `quark.functional` do, with the arguments in their own
signatures. They run on torch's current stream and memory, under `torch.compile(fullgraph=True)` and
in CUDA graphs. The norms but `head_rmsnorm`, `softmax` and `cross_entropy` have gradients.
"""

from quark.torch._derived import OPS as _DERIVED
from quark.torch._visit import simulated as simulated
from quark.torch.fused_norms import *  # noqa: F403
from quark.torch.modules import Fp8Mlp as Fp8Mlp
from quark.torch.ops import *  # noqa: F403
from quark.torch.reductions import *  # noqa: F403

globals().update(_DERIVED)
