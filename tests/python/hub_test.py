"""Models by name, on a Hub on local ports. huggingface_hub reads its settings once, at import."""

import os
import shutil
import subprocess
import sys
import time

import pytest
from conftest import run_python
from fake_hub import FakeHub, in_shards

import quark

DEMO = quark.demo_model_folder()
WEIGHTS, VAE = "model.safetensors", "vae/diffusion_pytorch_model.safetensors"
NEEDED = {name: (DEMO / name).read_bytes() for name in ("config.yaml", WEIGHTS, VAE)}
LOAD = """
import quark
try:
    print(quark.Engine({arguments}, device="cpu").model_cfg.d_model)
except quark.InputError as error:
    print(error)
"""


@pytest.fixture
def hub(tmp_path, monkeypatch):
    hub = FakeHub()
    hub.publish("org/world", NEEDED | {"transformer/big.safetensors": b"no"})
    for name in [name for name in os.environ if name.startswith(("HF_", "HUGGING"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HF_ENDPOINT", hub.url)
    monkeypatch.setenv("HF_HOME", str(tmp_path))
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    yield hub
    hub.close()


def load(name="org/world", more="", **variables):
    return run_python(LOAD.format(arguments=repr(name) + more), **variables)


def fetched(hub):
    return [
        seen.url.split("?")[0].split("/", 3)[3] for seen in hub.downloads() if seen.method == "GET"
    ]


def test_fetches_only_what_is_needed_and_the_command_line_finds_it(hub, program, tmp_path):
    assert load() == "256"
    assert fetched(hub) == [WEIGHTS, VAE]
    offline = os.environ | {"HF_HUB_OFFLINE": "1"}
    folder = subprocess.check_output([program, "pull", "org/world"], env=offline, text=True)
    assert folder.startswith(str(tmp_path / "hub" / "models--org--world" / "snapshots"))


def test_fetches_the_picture_that_the_command_line_starts_from(hub, tmp_path):
    hub.publish("org/world", NEEDED | {"seed.png": b"a picture"})
    assert load() == "256"
    assert next(tmp_path.rglob("seed.png")).read_bytes() == b"a picture"


def test_an_unfinished_update_leaves_the_older_commit_usable(hub):
    assert load() == "256"
    hub.publish("org/world", NEEDED | {WEIGHTS: b"newer"})
    assert load(more=", load_weights=False") == load(HF_HUB_OFFLINE="1") == "256"
    assert load() == load(HF_HUB_OFFLINE="1") != "256"


def test_both_clients_say_when_they_can_only_guess_the_autoencoder(hub, program, tmp_path):
    hub.publish("Overworld/Waypoint-1.5-1B", NEEDED)
    for name in ("org/world", "Overworld/Waypoint-1.5-1B"):
        subprocess.run([program, "pull", name], check=True, capture_output=True)
    next(tmp_path.glob(f"hub/models--org--world/snapshots/*/{VAE}")).unlink()
    offline = os.environ | {"HF_HUB_OFFLINE": "1"}
    code = LOAD.format(arguments="'org/world'")
    for command in ([program, "pull", "org/world"], [sys.executable, "-c", code]):
        done = subprocess.run(command, env=offline, check=True, capture_output=True, text=True)
        assert "is not in the cache" in done.stderr


def test_the_token_stays_with_the_hub(hub):
    hub.tokens.add("secret")
    hub.private.add("org/world")
    assert load(HF_TOKEN="secret") == "256"
    assert {seen.headers.get("Authorization") for seen in hub.downloads()} == {None}


def test_finds_what_the_command_line_fetched(hub, program):
    subprocess.run([program, "pull", "org/world"], check=True, capture_output=True)
    hub.seen.clear()
    assert load() == load(HF_HUB_OFFLINE="1") == "256"
    assert fetched(hub) == []


def test_takes_a_revision_and_the_larger_models_autoencoder(hub):
    hub.publish("org/small", {name: NEEDED[name] for name in ("config.yaml", WEIGHTS)}, "v2")
    hub.publish("Overworld/Waypoint-1.5-1B", {VAE: NEEDED[VAE]})
    assert load("org/small@v2") == load("org/small@v2", HF_HUB_OFFLINE="1") == "256"


def test_fetches_no_weights_that_it_will_not_use(hub):
    assert "only ungated attention" in load(more=", config_overrides={'gated_attn': True}")
    assert load(more=", load_weights=False") == "256"
    assert fetched(hub) == []
    assert "model.safetensors of org/world is not in the cache" in load(HF_HUB_OFFLINE="1")


def test_resumes_a_download_that_is_cut_off(hub):
    # Larger than the pieces that huggingface_hub reads in.
    weights = NEEDED[WEIGHTS] * 5
    hub.publish("org/world", NEEDED | {WEIGHTS: weights})
    hub.faults = ["cut"]
    fetch = f"quark._hub.fetch('org/world', 'main', '{WEIGHTS}')"
    code = f"import quark._hub; print({fetch}.stat().st_size)"
    assert run_python(code) == str(len(weights))
    assert hub.downloads()[-1].headers["Range"] != "bytes=0-"


def test_a_damaged_download_is_fetched_again_and_never_kept(hub, tmp_path):
    hub.faults = ["damage"] * 2
    assert "hash is wrong" in load()
    assert not any(path.exists() for path in tmp_path.rglob(WEIGHTS))
    hub.faults = ["damage"]
    assert load() == "256"
    assert next(tmp_path.rglob(WEIGHTS)).read_bytes() == NEEDED[WEIGHTS]


@pytest.mark.parametrize("has_links", [True, False])
def test_a_file_that_is_damaged_in_the_cache_is_mended(hub, program, tmp_path, has_links):
    subprocess.run([program, "pull", "org/world"], check=True, capture_output=True)
    weights = next(tmp_path.glob(f"hub/*/snapshots/*/{WEIGHTS}"))
    if not has_links:
        weights.resolve().rename(weights)
        shutil.rmtree(weights.parents[2] / ".checked")
    weights.write_bytes(NEEDED[WEIGHTS][:-4] + b"oops")
    if has_links:
        assert "is damaged in the cache" in load(HF_HUB_OFFLINE="1") and weights.exists()
    assert load() == "256"
    assert weights.read_bytes() == NEEDED[WEIGHTS]


def test_each_client_takes_the_others_word_that_a_file_is_whole(hub, program, tmp_path):
    def receipts():
        files = tmp_path.glob("hub/*/.checked/**/*.*")
        return {path: (path.read_text(), path.stat().st_mtime_ns) for path in files}

    assert load() == "256"
    written = receipts()
    shutil.rmtree(next(tmp_path.glob("hub/*/.checked")))
    subprocess.run([program, "pull", "org/world"], check=True, capture_output=True)
    assert receipts() == written and len(written) == len(NEEDED)


def test_fetches_shards(hub):
    files = {name: NEEDED[name] for name in ("config.yaml", VAE)} | in_shards(NEEDED[WEIGHTS])
    hub.publish("org/world", files)
    assert load() == load(HF_HUB_OFFLINE="1") == "256"


def test_waits_out_the_hubs_rate_limit(hub):
    hub.errors = [(429, {"RateLimit": '"resolvers";r=0;t=1'})] * 2
    start = time.monotonic()
    assert load() == "256"
    assert time.monotonic() - start > 1


def test_a_stale_token_does_not_keep_a_public_model_from_anyone(hub):
    assert load(HF_TOKEN="stale") == "256"


def test_names_what_is_wrong(hub):
    hub.publish("org/gated", NEEDED)
    hub.gated.add("org/gated")
    hub.publish("org/empty", {"README.md": b""})
    assert "org/nothing is no folder, and no model on the Hub" in load("org/nothing")
    assert "has no revision 'v9'" in load("org/world@v9")
    assert "is gated" in load("org/gated")
    assert "org/empty has no config.yaml" in load("org/empty")
