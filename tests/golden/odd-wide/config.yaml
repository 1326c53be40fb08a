# Heads of 128 that all share one key head, oblong patches, and two ticks of time to a frame.
d_model: 384
n_layers: 2
n_heads: 3
n_kv_heads: 1
mlp_ratio: 1
channels: 16
patch: [2, 1]
height: 7
width: 6
local_window: 2
global_window: 7
global_pinned_dilation: 3
global_attn_period: 2
global_attn_offset: 1
rope_nyquist_frac: 0.7
value_residual: true
ctrl_conditioning_period: 2
n_buttons: 256
scheduler_sigmas: [0.95, 0.5, 0.0]
base_fps: 30
inference_fps: 60
temporal_compression: 4
taehv_ae: true
