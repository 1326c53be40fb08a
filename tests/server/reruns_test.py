"""Lists of jobs that are edited, killed, repeated, and run several times at once."""

import json
import os
import random
import shutil
import subprocess
import time

import numpy as np
import pytest
from harness import DEMO, QUARK, wait_until
from safetensors.numpy import load_file, save_file


class Workplace:
    def __init__(self, folder, model):
        self.folder, self.model, self.started = folder, model, []
        folder.mkdir(exist_ok=True)

    def write(self, name, value):
        """As an editor does, so that a run sees the old or the new."""
        (self.folder / "edited").write_text(json.dumps(value))
        (self.folder / "edited").replace(self.folder / name)

    def start(self, *more, jobs="jobs"):
        options = ["--device=cpu", "--model", self.model, "--jobs", jobs, "--latents=all", *more]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        self.started.append(
            subprocess.Popen([QUARK, "generate", *options], cwd=self.folder, **pipes)
        )
        return self.started[-1]

    def run(self, *more, **options):
        return finish(self.start(*more, **options))

    def latents(self):
        return load_file(self.folder / "all")

    def contents(self):
        paths = {str(path.relative_to(self.folder)): path for path in self.folder.rglob("*")}
        return {name: path.is_file() and path.read_bytes() for name, path in paths.items()}


def finish(process):
    said = process.communicate(timeout=60)[0]
    assert process.returncode == 0, said
    return said


@pytest.fixture
def place(small_model, tmp_path):
    place = Workplace(tmp_path / "work", shutil.copytree(small_model, tmp_path / "model"))
    yield place
    for process in place.started:
        process.kill()


def test_a_job_runs_again_when_anything_that_made_it_changes(place):
    picture, config = place.folder / "a.png", place.model / "config.yaml"
    shutil.copy(DEMO / "seed.png", picture)
    job = {"output": "a.y4m", "image": "a.png", "controls": "walk"}
    place.write("walk", [{"buttons": ["W"]}])
    place.write("jobs", [job])
    assert "1 done" in place.run()
    for edit in (
        lambda: place.write("walk", [{"buttons": ["S"]}]),
        lambda: shutil.copy(DEMO / "seed-2.png", picture),
        lambda: place.write("jobs", [job | {"seed": 1}]),
        lambda: config.write_text(config.read_text().replace("rope_theta: ", "rope_theta: 1")),
    ):
        before = place.latents()["a.y4m"]
        edit()
        assert "1 done" in place.run()
        assert not np.array_equal(place.latents()["a.y4m"], before)
    assert "1 done" in place.run("--steps=2")
    (place.folder / "a.y4m").write_bytes(b"cut short")
    assert "1 done" in place.run("--steps=2")

    # Copying changes every time and path, but nothing that counts.
    place.folder = shutil.copytree(
        place.folder, place.folder.parent / "copy", copy_function=shutil.copy
    )
    assert place.run("--steps=2") == "Jobs: 0 done, 1 finished before, 0 failed\n"


def test_outputs_without_records_are_kept_and_counted_until_their_job_is_edited(place):
    jobs = [{"output": f"{name}.y4m", "steps": 1} for name in "abc"]
    place.write("jobs", jobs)
    old = {name: np.full((1, 8, 3, 5), 7, np.float32) for name in ("a.y4m", "b.y4m", "other.y4m")}
    save_file(old, place.folder / "all", {"format": "quark.latents"})
    for name in "ab":
        (place.folder / f"{name}.y4m").write_text("an old video")
    said = place.run()
    assert "trusted 2 finished jobs" in said and "1 done, 2 finished before" in said
    assert all(np.array_equal(place.latents()[name], old[name]) for name in old)

    place.write("jobs", [jobs[0] | {"seed": 1}, *jobs[1:]])
    said = place.run()
    assert "trusted 1 finished job" in said and "Wrote a.y4m" in said
    assert (place.folder / "b.y4m").read_text() == "an old video"


def test_what_is_plainly_not_a_finished_output_is_neither_trusted_nor_lost(place):
    place.write("jobs", [{"output": "empty.y4m", "steps": 1.0}, {"output": "own", "steps": 1}])
    (place.folder / "empty.y4m").touch()
    (place.folder / "own").mkdir()
    (place.folder / "own/0000001.png").write_text("someone's")
    assert "1 done, 0 finished before, 1 failed" in place.start().communicate()[0]
    assert (place.folder / "own/0000001.png").read_text() == "someone's"


def test_gathered_latents_follow_their_output(place):
    def gathered_after(*jobs, list_name="jobs"):
        place.write(list_name, [job | {"steps": 1} for job in jobs])
        said = place.run(jobs=list_name)
        return sorted(place.latents()), said.count("Wrote")

    a, b = {"output": "a.y4m"}, {"output": str(place.folder / "b.y4m")}
    assert gathered_after(a, b) == ([b["output"], "a.y4m"], 2)
    (place.folder / "elsewhere").mkdir()
    assert gathered_after(b, list_name="elsewhere/jobs") == ([b["output"], "a.y4m"], 0)
    assert gathered_after(a | {"latents": "own"}, {"output": "./b.y4m"}) == (["./b.y4m"], 2)


def test_a_part_does_not_leave_the_gathering_to_a_dead_run_on_another_machine(place):
    (place.folder / "all.parts/.quark-0123456789abcdef-0000000000000000").mkdir(parents=True)
    place.write("jobs", [{"output": "a.y4m", "steps": 1}])
    place.run("--part=1/2")
    assert [*place.latents()] == ["a.y4m"]


def test_lists_that_share_a_gathered_file_at_once_lose_nothing(place):
    for name in "abc":
        place.write(name, [{"output": f"{name}{n}.y4m", "steps": 1} for n in range(3)])
    for process in [place.start("--batch=1", jobs=name) for name in "abca"]:
        finish(process)
    assert sorted(place.latents()) == [f"{name}{n}.y4m" for name in "abc" for n in range(3)]


def test_a_live_runs_work_is_left_alone_and_a_killed_ones_is_removed(place):
    place.write("long", [{"output": "frames", "steps": 99999}])
    place.write("jobs", [{"output": "a.y4m", "steps": 1}])
    process = place.start(jobs="long")
    frame = wait_until(lambda: next(place.folder.glob(".quark-*/*/0000001.png"), None))
    place.run()
    assert frame.exists() and process.poll() is None
    process.kill()
    process.wait()
    place.write("jobs", [{"output": "frames", "steps": 1}])
    place.run()
    assert len([*(place.folder / "frames").iterdir()]) == 4
    assert not [*place.folder.rglob(".quark-*"), *place.folder.glob("*.parts")]


@pytest.mark.parametrize("seed", range(int(os.environ.get("QUARK_RERUN_SEEDS", "1"))))
def test_kills_repeats_overlaps_and_edits_end_as_one_clean_run(place, tmp_path, seed):
    chance = random.Random(seed)
    jobs = [
        {"output": "out/a.y4m", "controls": "walk"},
        {"output": "out/frames", "steps": 3},
        {"output": "out/b.y4m", "steps": 2, "save_state": "out/b.world"},
        {"output": "more", "controls": "walk", "latents": "more.latents"},
        {"save_state": "c.world", "steps": 1},
    ]

    def edit():
        chance.choice(jobs).update(seed=chance.randrange(3), steps=chance.randint(1, 3))
        place.write("jobs", jobs)
        if chance.random() < 0.4:
            place.write("walk", [{"buttons": [chance.choice("WAS")], "repeat": 2}])

    place.write("walk", [{}])
    edit()
    began = time.monotonic()
    place.run("--batch=1")
    whole_run = time.monotonic() - began
    for _ in range(8):
        edit()
        edit()
        parts = chance.choices([[], ["--part=1/2"], ["--part=2/2"]], k=chance.randint(1, 3))
        running = [place.start("--batch=1", *part) for part in parts]
        for process in running:
            time.sleep(chance.uniform(0, whole_run))
            chance.choice([process.kill, process.kill, process.terminate, process.poll])()
        for process in running:
            said = process.communicate(timeout=60)[0]
            assert process.returncode <= 0, said
    for process in [place.start("--batch=1") for _ in range(2)]:
        finish(process)

    clean = Workplace(tmp_path / "clean", place.model)
    for name in ("jobs", "walk"):
        shutil.copy(place.folder / name, clean.folder)
    clean.run("--batch=1")
    got, wanted = place.contents(), clean.contents()
    assert sorted(got) == sorted(wanted)
    assert [name for name in wanted if got[name] != wanted[name]] == []
