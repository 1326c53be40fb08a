"""quark's ops. Each runs on its tensors' device, after the ops before it, and sums in f32.

Tensors may have any strides: one that a kernel cannot take is copied first.
"""

from typing import TYPE_CHECKING

from quark.functional import _derived
from quark.functional.elementwise import (
    add,
    copy,
    copy_rows,
    divide,
    multiply,
    noise,
    randn,
    relu,
    silu,
    subtract,
)
from quark.functional.frames import convert_pages, frame_attention, qkv_projection
from quark.functional.fused import (
    ada_gate_residual,
    gated_residuals,
    gelu,
    glu,
    modulate,
    quantize_e4m3,
    split_qkv,
)
from quark.functional.images import cells_to_pixels, conv2d, pixels_to_cells
from quark.functional.layers import linear, mlp
from quark.functional.matrices import gemm
from quark.functional.mixture import (
    experts,
    moe,
    moe_groups,
    moe_inproj,
    moe_outproj,
    moe_reduce,
    moe_router,
)
from quark.functional.norms import (
    ada_rmsnorm,
    head_rmsnorm,
    layernorm,
    norm_backward,
    norm_with_statistics,
    residual_norm,
    rmsnorm,
)
from quark.functional.probabilities import (
    cross_entropy,
    cross_entropy_backward,
    cross_entropy_with_log_sums,
    softmax_backward,
)
from quark.functional.quantized import (
    Nvfp4,
    dequantize_int4,
    dequantize_int8,
    dequantize_nvfp4,
    nvfp4_linear,
    quantize_int8,
    quantize_nvfp4,
    swizzle_nvfp4_scales,
)
from quark.functional.sequences import attention, attention_with_log_sums, decode_attention
from quark.functional.tokens import embedding, top_k
from quark.functional.video import (
    add_channel_bias,
    control_embedding,
    euler_step,
    keep_last_frames,
    kv_cache_update,
    patchify,
    temporal_unshuffle,
    unpatchify,
    value_residual,
    video_to_tokens,
)

if TYPE_CHECKING:
    from quark.runtime.tensor import QuarkTensor

    def argmax(x: QuarkTensor, *, out: QuarkTensor | None = None) -> QuarkTensor: ...
    def sample(
        logits: QuarkTensor,
        seeds: QuarkTensor,
        positions: QuarkTensor,
        temperature: float = 1,
        top_k: int = 0,
        top_p: float = 1,
        *,
        out: QuarkTensor | None = None,
    ) -> QuarkTensor: ...
    def softmax(x: QuarkTensor, *, out: QuarkTensor | None = None) -> QuarkTensor: ...


globals().update(_derived.FUNCTIONS)
owl_attn = frame_attention

__all__ = [
    "Nvfp4",
    "ada_gate_residual",
    "ada_rmsnorm",
    "add",
    "add_channel_bias",
    "argmax",
    "attention",
    "attention_with_log_sums",
    "cells_to_pixels",
    "control_embedding",
    "conv2d",
    "convert_pages",
    "copy",
    "copy_rows",
    "cross_entropy",
    "cross_entropy_backward",
    "cross_entropy_with_log_sums",
    "decode_attention",
    "dequantize_int4",
    "dequantize_int8",
    "dequantize_nvfp4",
    "divide",
    "embedding",
    "euler_step",
    "experts",
    "frame_attention",
    "gated_residuals",
    "gelu",
    "gemm",
    "glu",
    "head_rmsnorm",
    "keep_last_frames",
    "kv_cache_update",
    "layernorm",
    "linear",
    "mlp",
    "modulate",
    "moe",
    "moe_groups",
    "moe_inproj",
    "moe_outproj",
    "moe_reduce",
    "moe_router",
    "multiply",
    "noise",
    "norm_backward",
    "norm_with_statistics",
    "nvfp4_linear",
    "owl_attn",
    "patchify",
    "pixels_to_cells",
    "qkv_projection",
    "quantize_e4m3",
    "quantize_int8",
    "quantize_nvfp4",
    "randn",
    "relu",
    "residual_norm",
    "rmsnorm",
    "sample",
    "silu",
    "softmax",
    "softmax_backward",
    "split_qkv",
    "subtract",
    "swizzle_nvfp4_scales",
    "temporal_unshuffle",
    "top_k",
    "unpatchify",
    "value_residual",
    "video_to_tokens",
]
__all__ += sorted(set(_derived.FUNCTIONS) - set(__all__))
