"""Checkpoints as training and quantising tools save them. torch makes the fp8 values."""

import json
import shutil

import numpy as np
import pytest
import torch
from fake_hub import in_shards
from safetensors.torch import load_file, save_file

import quark

DEMO = quark.demo_model_folder()
WEIGHTS = load_file(DEMO / "model.safetensors")
LAYER = "transformer.blocks.1.attn.q_proj"
E4M3, E5M2 = torch.float8_e4m3fn, torch.float8_e5m2


@pytest.fixture
def folder(tmp_path):
    shutil.copytree(DEMO / "vae", tmp_path / "vae")
    shutil.copy(DEMO / "config.yaml", tmp_path)
    return tmp_path


def latent(model, **overrides):
    engine = quark.Engine(model, device="cpu", seed=1, config_overrides=overrides)
    return engine.gen_frame(quark.CtrlInput({87}, (0.5, 0)), return_img=False)


@pytest.fixture(scope="module")
def plain():
    return latent(DEMO)


@pytest.fixture
def play(folder):
    def play(tensors, metadata=None, **overrides):
        save_file(
            {n: t.clone() for n, t in tensors.items()}, folder / "model.safetensors", metadata
        )
        return latent(folder, **overrides)

    return play


def quantised(values, scale, block=None, dtype=E4M3, tidy=lambda scales: scales):
    """The tensors with one layer's attention in fp8, and the same values in f32."""
    stored, meant = dict(WEIGHTS), dict(WEIGHTS)
    for name, weight in WEIGHTS.items():
        if "blocks.1.attn." not in name or weight.dim() != 2:
            continue
        height, width = (size or whole for size, whole in zip(block or (0, 0), weight.shape))
        peaks = torch.nn.functional.max_pool2d(
            weight.float().abs()[None], (height, width), ceil_mode=True
        )[0]
        scales = peaks / torch.finfo(dtype).max
        spread = scales.repeat_interleave(height, 0).repeat_interleave(width, 1)
        spread = spread[: len(weight), : weight.shape[1]]
        codes, stem = (weight / spread).to(dtype), name.removesuffix("weight")
        del stored[name]
        stored |= {stem + values: codes, stem + scale: tidy(scales)}
        meant[name] = codes.float() * spread
    return stored, meant


@pytest.mark.parametrize(
    "how",
    [
        {"values": "weight", "scale": "weight_scale", "tidy": torch.squeeze},
        {"values": "weight", "scale": "weight_scale", "block": (1, 0), "tidy": torch.flatten},
        {"values": "weight", "scale": "scale_weight", "dtype": E5M2},
        {"values": "weight", "scale": "weight_scale_inv", "block": (128, 128)},
        {"values": "weight._data", "scale": "weight._scale", "block": (1, 0)},
        {"values": "_weight_qdata", "scale": "_weight_scale", "block": (1, 32)},
    ],
    ids=lambda how: f"{how['scale']} {how.get('block')}",
)
def test_scaled_fp8_gives_what_its_values_do(play, plain, how):
    stored, meant = quantised(**how)
    got = play(stored | {f"{LAYER}.input_scale": torch.tensor(0.1)})
    assert np.array_equal(got, play(meant))
    assert not np.array_equal(got, plain)


def test_fp8_needs_no_scale_unless_it_has_lost_one(play):
    cast = WEIGHTS[f"{LAYER}.weight"].to(E4M3)
    assert np.array_equal(*(play(WEIGHTS | {f"{LAYER}.weight": w}) for w in (cast, cast.float())))
    stored = quantised("weight", "weight_scale")[0]
    del stored[f"{LAYER}.weight_scale"]
    with pytest.raises(quark.InputError, match=f"{LAYER}.weight. fills the range of fp8"):
        play(stored)


@pytest.mark.parametrize(
    "name",
    [
        "bias",
        "smooth_scale",
        "pre_quant_scale",
        "lora_A.weight",
        "weight_zero_point",
        "weight_scale",
    ],
)
def test_what_would_not_be_applied_is_refused_by_name(play, name):
    with pytest.raises(quark.InputError, match=f"{LAYER}.{name}., which quark would not apply"):
        play(WEIGHTS | {f"{LAYER}.{name}": torch.full((256,), 2.0)})


def test_a_quantiser_that_asks_for_more_is_refused(play):
    stored = quantised("weight", "weight_scale")[0]
    settings = {"format": "float8_e4m3fn", "convrot": True}
    note = torch.tensor(list(json.dumps(settings).encode()), dtype=torch.uint8)
    with pytest.raises(quark.InputError, match="convrot"):
        play(stored | {f"{LAYER}.comfy_quant": note})
    with pytest.raises(quark.InputError, match="convrot"):
        play(stored, {"_quantization_metadata": json.dumps({"layers": {LAYER: settings}})})
    with pytest.raises(quark.InputError, match="which values of a weight"):
        play(stored | {f"{LAYER}.weight_scale": torch.ones(7)})


@pytest.mark.parametrize("prefix", ["module.", "_orig_mod.", "model.diffusion_model."])
def test_a_wrappers_prefix_changes_nothing(play, plain, prefix):
    assert np.array_equal(play({prefix + name: t for name, t in WEIGHTS.items()}), plain)


def test_one_of_two_models_is_chosen_by_the_user(play, plain):
    both = {f"ema.{name}": t for name, t in WEIGHTS.items()}
    both |= {f"net.{name}": 2 * t for name, t in WEIGHTS.items()}
    with pytest.raises(quark.InputError, match='several models, under "ema." and "net."'):
        play(both)
    assert np.array_equal(play(both, unused_tensors=["net."]), plain)


def test_shards_load_by_any_of_their_names_and_go_on_with_a_saved_world(folder, plain):
    files = in_shards((DEMO / "model.safetensors").read_bytes())
    for name, content in files.items():
        (folder / name).write_bytes(content)
    for name in ("", "config.yaml", *files):
        assert np.array_equal(latent(folder / name), plain)
    quark.Engine(folder, device="cpu").load_state(quark.Engine(device="cpu").get_state())

    first, second, index = (folder / name for name in files)
    second.unlink()
    with pytest.raises(quark.InputError, match=second.name):
        latent(folder)
    index.unlink()
    with pytest.raises(quark.InputError, match=f"{first.name} is a shard, but the index"):
        latent(folder)


def test_weights_of_another_name_are_taken_when_named(folder, plain):
    shutil.copy(DEMO / "model.safetensors", folder / "step-900.safetensors")
    with pytest.raises(quark.InputError, match="step-900.safetensors has the weights, name that"):
        latent(folder)
    assert np.array_equal(latent(folder / "step-900.safetensors"), plain)


def test_diffusers_copy_loads_if_its_names_are_known(folder, plain):
    copy = folder / "transformer/diffusion_pytorch_model.safetensors"
    copy.parent.mkdir()
    shutil.copy(DEMO / "model.safetensors", copy)
    assert all(np.array_equal(latent(path), plain) for path in (folder, copy.parent, copy))
    save_file({name.replace("q_proj", "to_q"): t for name, t in WEIGHTS.items()}, copy)
    with pytest.raises(quark.InputError, match="diffusers' copy of the weights: fetch model.safet"):
        latent(folder)
