# Heads of 32, no patches, no value residual, and sizes that are multiples of no tile.
d_model: 96
n_layers: 3
n_heads: 3
n_kv_heads: 3
mlp_ratio: 3
channels: 8
patch: [1, 1]
height: 3
width: 5
local_window: 1
global_window: 3
global_pinned_dilation: 1
global_attn_period: 2
global_attn_offset: 0
rope_theta: 500
value_residual: false
ctrl_conditioning_period: 1
n_buttons: 90
scheduler_sigmas: [1.0, 0.6, 0.1]
base_fps: 30
inference_fps: 30
temporal_compression: 1
taehv_ae: true
