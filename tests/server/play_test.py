"""Playing, saving and loading over the protocol."""

import json
import shutil
import signal
import socket
import subprocess
import time

import numpy as np
import pytest
from fake_hub import FakeHub
from harness import DEMO, QUARK, generate, pixels, wait_until
from websockets.exceptions import ConnectionClosed


def closing_of(client):
    with pytest.raises(ConnectionClosed) as closed:
        client.expect("nothing")
    return closed.value.rcvd.code


def test_a_world_waits_until_it_is_resumed_and_then_keeps_the_models_pace(server):
    client = server.join()
    assert (client.offer["width"], client.offer["height"], client.offer["fps"]) == (80, 48, 120)
    assert pixels(client.first_still).shape == (48, 80, 3)
    with pytest.raises(TimeoutError):
        client.receive(0.2)

    began = time.monotonic()
    client.send("resume")
    while client.next_step()["step"] < 16:
        pass
    assert time.monotonic() - began >= 14 / 30

    client.send("pause")
    client.save()
    steps = server.metric("world_steps_total")
    time.sleep(0.2)
    assert server.metric("world_steps_total") == steps


def test_a_world_that_breaks_down_says_so_and_can_be_reset(start, fragile_model):
    client = start("--model", fragile_model).join()
    first = client.step()
    client.send("input", buttons=[65])
    client.send("step")
    while (message := client.receive())["type"] != "error":
        pass
    assert message["code"] == "not_finite"
    client.send("save")
    assert "could not be loaded again" in client.expect("error")["message"]
    client.send("input")
    client.send("reset", seed=0)
    client.expect("world")
    assert client.step()["frames"] == first["frames"]


def test_a_tap_within_a_step_counts_once_and_motion_adds_up(server):
    client = server.join()
    client.send("input", id=1, buttons=[65, 87], mouse_dx=0.25)
    client.send("input", id=2, buttons=[87], mouse_dx=0.5, mouse_dy=-1e30, scroll_wheel=-1)
    first = client.step(id=3, buttons=[87])
    assert first["input"] == 3
    assert first["actions"] == [
        {"buttons": [65, 87], "mouse_dx": 0.75, "mouse_dy": -1500, "scroll_wheel": -1}
    ]
    assert client.step(buttons=[87])["actions"] == [{"buttons": [87]}]
    assert client.step()["actions"] == [{}]


def test_generate_replays_the_reported_actions_dropped_steps_included(
    server, small_model, tmp_path
):
    client = server.join()
    client.upload("picture", (DEMO / "seed-2.png").read_bytes(), seed=str(2**64 - 1))
    assert client.expect("world")["seed"] == str(2**64 - 1)
    client.send("input", buttons=[87], mouse_dx=0.1)
    client.send("resume")
    # Two steps' frames, since the last dropped step of a paused world is sent after all.
    wait_until(lambda: server.metric("dropped_frames_total") >= 8)
    client.send("input", buttons=[65], mouse_dy=0.3)
    client.send("pause")
    steps = [client.next_step() for _ in range(3)]
    client.send("input", id=9)
    client.send("step")
    while steps[-1]["input"] != 9:
        steps.append(client.next_step())
    actions = [action for step in steps for action in step["actions"]]
    assert len(steps) < len(actions) == steps[-1]["step"]

    (tmp_path / "script.json").write_text(json.dumps(actions))
    options = ["--model", small_model, "--image", DEMO / "seed-2.png", "--seed", str(2**64 - 1)]
    done = generate(*options, "--controls", "script.json", "--save-state", "end", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "end").read_bytes() == client.save()


def test_the_largest_controls_that_it_takes_replay(start, small_model, tmp_path):
    config = (small_model / "config.yaml").read_text().replace("n_buttons: 90", "n_buttons: 300")
    (tmp_path / "config.yaml").write_text(f"{config}\nmouse_scale: 100\n")
    synth = [QUARK, "synth", "--config", "config.yaml", "-o", "model"]
    subprocess.run(synth, cwd=tmp_path, check=True, capture_output=True)
    shutil.copy(DEMO / "seed.png", tmp_path / "model")
    client = start("--model", tmp_path / "model", "--max-worlds", "1").join()
    buttons = list(range(client.offer["button_count"]))
    actions = client.step(buttons=buttons, mouse_dx=1e30, mouse_dy=-1e30)["actions"]
    assert actions == [{"buttons": buttons, "mouse_dx": 100_000, "mouse_dy": -100_000}]

    (tmp_path / "script.json").write_text(json.dumps(actions))
    options = ["--model", "model", "--controls", "script.json", "--save-state", "end"]
    done = generate(*options, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "end").read_bytes() == client.save()


def test_a_paused_player_who_was_behind_gets_the_last_step(server):
    client = server.join()
    client.send("resume")
    wait_until(lambda: server.metric("dropped_frames_total") > 0)
    client.send("pause")
    steps = [client.next_step() for _ in range(4)]
    assert sum(len(step["actions"]) for step in steps) == server.metric("world_steps_total")


def test_it_answers_and_stops_while_a_model_downloads(start, small_model, tmp_path):
    hub = FakeHub()
    names = ("config.yaml", "model.safetensors")
    hub.publish("org/name", {name: (small_model / name).read_bytes() for name in names})
    hub.faults = ["pause"]
    variables = {"HF_ENDPOINT": hub.url, "HF_HUB_CACHE": str(tmp_path), "no_proxy": "127.0.0.1"}
    server = start("--model", "org/name", variables=variables | {"HF_HUB_OFFLINE": "0"})
    client = server.connect()
    while "Downloading model.safetensors" not in client.expect("loading")["task"]:
        pass
    assert server.request("/healthz")[:2] == (503, "loading\n")
    server.process.terminate()
    assert client.expect("error")["code"] == "stopping"
    hub.close()
    assert server.process.wait(5) == 0


def test_each_reset_draws_a_seed_until_the_player_gives_one(server):
    client = server.join()

    def episode(**fields):
        client.send("reset", **fields)
        return client.expect("world")["seed"], client.step()["frames"][-1]

    episodes = [("0", client.step()["frames"][-1]), episode(), episode()]
    client.upload("picture", (DEMO / "seed.png").read_bytes())
    episodes.append((client.expect("world")["seed"], client.step()["frames"][-1]))
    assert [len(set(each)) for each in zip(*episodes, strict=True)] == [4, 4]
    assert episode(seed=episodes[1][0]) == episodes[1] == episode()


def test_reset_and_load_repeat_the_frames_and_a_seed_branches(start, small_model):
    server = start("--model", small_model, "--max-worlds", "2", "--seed", "0")
    client = server.join()
    first = [client.step(buttons=[87])["frames"] for _ in range(2)]
    state = client.save()
    later = client.step(mouse_dx=0.5)["frames"]

    client.send("input", buttons=[65], mouse_dx=3)
    client.send("reset")
    assert client.expect("still")["data"] == client.first_still
    assert [client.step(buttons=[87])["frames"] for _ in range(2)] == first

    other = server.join()
    other.upload("load", state)
    assert other.expect("world") == {"type": "world", "origin": "state", "seed": "0", "frame": 3}
    assert other.step(mouse_dx=0.5)["frames"] == later
    other.upload("load", state, seed=1)
    assert other.step(mouse_dx=0.5)["frames"] != later


def test_a_bad_file_is_refused_and_the_world_is_untouched(server):
    client = server.join()
    state = client.save()
    huge = (DEMO.parents[1] / "tests/io/images/huge.png").read_bytes()
    for type, file, cause in [
        ("load", state[:-20] + bytes(20), "checksum"),
        ("load", b"\xff" * 100, "not a saved world"),
        ("picture", b"<svg/>", "not a PNG, JPEG or WebP"),
        ("picture", huge, "the limit is 67 million"),
    ]:
        client.upload(type, file)
        error = client.expect("error")
        assert error["code"] == "bad_file" and cause in error["message"]
    for type, limit in [("picture", "max_picture_bytes"), ("load", "max_state_bytes")]:
        client.send(type, bytes=client.offer[limit] + 1)
        assert client.expect("error")["code"] == "too_large"

    client.send("load", bytes=100)
    client.expect("upload")
    client.send("cancel")
    assert client.save() == state


def test_players_share_batches_and_a_stalled_one_delays_nobody(server):
    stalled, lively = server.join(), server.join()
    stalled.send("resume")
    lively.send("resume")
    steps = [lively.next_step()["step"] for _ in range(75)]  # Five seconds of a published model.
    assert steps[-1] <= 82
    assert server.metric("world_steps_total") > 1.7 * server.metric("batch_seconds_count")
    assert server.metric("dropped_frames_total") >= 4 * 69

    # Only three steps were queued for it, and its input counts within two.
    stalled.send("input", id=7, buttons=[87])
    assert [stalled.next_step()["step"] for _ in range(3)] == [1, 2, 3]
    under_way, following = stalled.next_step(), stalled.next_step()
    assert under_way["step"] >= 72 and following["input"] == 7


def test_more_players_than_one_batch_holds_all_play(start, small_model):
    server = start("--model", small_model, "--max-worlds", "9")
    players = [server.join() for _ in range(9)]
    for player in players:
        player.send("resume")
    for _ in range(5):
        pictures = [pixels(player.next_step()["frames"][-1]) for player in players]
    assert all(picture.shape == (48, 80, 3) for picture in pictures)
    assert server.connect().expect("error")["code"] == "full"


def test_a_newcomer_gets_in_while_steps_take_all_the_time(start):
    server = start("--max-worlds", "2")
    player = server.join()
    player.send("resume")
    player.next_step()
    server.join()
    assert server.metric("world_steps_total") < 12


def test_a_world_whose_player_stays_behind_waits_for_them(start, small_model, tmp_path):
    for name in ("model.safetensors", "vae", "seed.png"):
        (tmp_path / name).symlink_to(small_model / name)
    config = (small_model / "config.yaml").read_text()
    (tmp_path / "config.yaml").write_text(config.replace("_fps: 120", "_fps: 1000"))
    server = start("--model", tmp_path)
    client = server.join()
    client.send("resume")
    wait_until(lambda: server.metric("world_steps_total") == 153)
    time.sleep(0.1)
    assert server.metric("world_steps_total") == 153
    assert [len(client.next_step()["actions"]) for _ in range(4)] == [1, 1, 1, 151]


def test_a_full_server_says_so_and_a_lost_player_frees_a_world(server):
    first, second = server.join(), server.join()
    third = server.connect()
    assert third.expect("error")["code"] == "full"
    assert closing_of(third) == 1013
    assert server.metric('refusals_total{code="full"}') == 1

    first.step(buttons=[87])
    first.send("resume")
    first.socket.socket.shutdown(socket.SHUT_RDWR)
    second.socket.close()
    wait_until(lambda: server.metric("worlds") == 0)
    # Neither sees anything of the world that had its place.
    assert server.join().save() == server.join().save()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_it_cleanly(server, number):
    client = server.join()
    assert server.request("/healthz")[:2] == (200, "ok\n")
    client.send("resume")
    with socket.create_connection(("127.0.0.1", server.port)):
        server.process.send_signal(number)
        assert client.expect("error")["code"] == "stopping"
        assert closing_of(client) == 1001
        assert server.process.wait(5) == 0


def test_turning_right_moves_the_demos_view_left(start):
    client = start("--max-worlds", "1").join()
    assert client.offer["demo"]
    assert (client.offer["mouse_scale"], client.offer["max_mouse"]) == (0.004, 4)
    before, after = pixels(client.first_still), pixels(client.step(mouse_dx=0.5)["frames"][-1])
    assert np.abs(after[:, :-70] - before[:, 70:]).mean() < np.abs(after - before).mean()
    client.send("input", mouse_dx=9, mouse_dy=150)
    assert client.step(mouse_dx=-6)["actions"] == [{"mouse_dx": 3, "mouse_dy": 4}]
