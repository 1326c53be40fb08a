"""Models by name: the real program against a fake Hub. QUARK_PROGRAM says where the program is."""

import os
import signal
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

from fake_hub import FakeHub, hash_of, in_shards

ROOT = Path(__file__).resolve().parents[2]
QUARK = os.environ.get("QUARK_PROGRAM", ROOT / "build" / "bin" / "quark")
CONFIG, WEIGHTS = "config.yaml", "model.safetensors"
VAE = "vae/diffusion_pytorch_model.safetensors"
NEEDED = {path: (ROOT / "models" / "demo" / path).read_bytes() for path in (CONFIG, WEIGHTS, VAE)}
CUT = len(NEEDED[WEIGHTS]) * 2 // 5


def files_in(folder):
    paths = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


class HubTest(unittest.TestCase):
    def setUp(self):
        self.hub = FakeHub()
        self.addCleanup(self.hub.close)
        folder = tempfile.TemporaryDirectory(prefix="дом ")
        self.addCleanup(folder.cleanup)
        self.home = Path(folder.name)
        self.environment = {"HOME": str(self.home), "HF_ENDPOINT": self.hub.url}
        self.root = self.home / ".cache" / "huggingface" / "hub" / "models--org--world"
        self.commit = self.hub.publish("org/world", NEEDED | {"transformer/big.safetensors": b"no"})

    def start(self, *arguments, **variables):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        environment = self.environment | variables
        return subprocess.Popen([QUARK, *arguments], cwd=self.home, env=environment, **pipes)

    def finish(self, process):
        output, errors = process.communicate(timeout=60)
        self.assertEqual(process.returncode, 0, errors)
        return output.strip()

    def pull(self, *arguments, **variables):
        return Path(self.finish(self.start("pull", *(arguments or ["org/world"]), **variables)))

    def assert_whole(self, folder, files=NEEDED):
        self.assertTrue(files_in(folder) == files, sorted(files_in(folder)))

    def assert_fails(self, status, cause, *arguments, **variables):
        process = self.start("pull", *(arguments or ["org/world"]), **variables)
        output, errors = process.communicate(timeout=60)
        self.assertEqual((process.returncode, output), (status, ""), errors)
        self.assertRegex(errors, r"\Aquark: error: [^\n]+\n\Z")
        self.assertIn(cause, errors)

    def ranges(self):
        weights = (seen for seen in self.hub.downloads() if f"/{WEIGHTS}" in seen.url)
        return [seen.headers.get("Range") for seen in weights]

    def generate(self, model, **variables):
        command = ["generate", "--device=cpu", "--steps=1", "-o", "out.y4m", "--model", model]
        self.finish(self.start(*command, **variables))
        return (self.home / "out.y4m").read_bytes()

    def test_fetches_only_what_is_needed_into_the_standard_layout(self):
        folder = self.pull()
        self.assertEqual(folder, self.root / "snapshots" / self.commit)
        self.assert_whole(folder)
        self.assertEqual((self.root / "refs" / "main").read_text(), self.commit)
        blob = hash_of(VAE, NEEDED[VAE])
        self.assertEqual((folder / VAE).readlink(), Path("../../../blobs") / blob)

        self.hub.seen.clear()
        self.assertEqual(self.pull(), folder)
        self.assertEqual({seen.method for seen in self.hub.seen}, {"HEAD"})

    def test_the_variables_choose_the_cache(self):
        for name, rest in (
            ("XDG_CACHE_HOME", "huggingface/hub"),
            ("HF_HOME", "hub"),
            ("HF_HUB_CACHE", ""),
        ):
            self.environment[name] = str(self.home / name)
            self.assertEqual(self.pull("org/world", CONFIG).parents[2], self.home / name / rest)

    def test_a_name_gives_the_same_video_as_a_folder_and_a_folder_wins(self):
        by_name = self.generate("org/world")
        (self.home / "org").mkdir()
        (self.home / "org" / "world").symlink_to(self.root / "snapshots" / self.commit)
        self.hub.seen.clear()
        self.assertTrue(self.generate("org/world") == by_name)
        self.assertEqual(self.hub.seen, [])

    def test_a_model_without_an_autoencoder_gets_the_720p_one(self):
        self.hub.publish("org/small", {path: NEEDED[path] for path in (CONFIG, WEIGHTS)})
        self.hub.publish("Overworld/Waypoint-1.5-1B", {VAE: NEEDED[VAE], WEIGHTS: b"no"})
        video = self.generate("org/small")
        self.assertEqual(len(self.hub.downloads()), 2)
        self.assertTrue(self.generate("org/small", HF_HUB_OFFLINE="1") == video)

    def test_revisions_and_named_files(self):
        files = {"a b/c#d.txt": b"odd", "empty": b""}
        commit = self.hub.publish("org/world", files, "refs/pr/1")
        self.assert_whole(self.pull("org/world@refs/pr/1", *files), files)
        self.hub.seen.clear()
        self.assert_whole(self.pull(f"org/world@{commit}", *files), files)
        self.assertEqual(self.hub.seen, [])

    def test_follows_redirects_and_keeps_the_token_from_other_ports(self):
        self.hub.moved["old/name"] = "org/world"
        self.hub.private.add("org/world")
        self.hub.tokens.add("secret")
        self.assert_fails(2, "If it is private, set HF_TOKEN", "old/name")
        (self.home / "token").write_text("secret\n")
        self.assert_whole(self.pull("old/name", HF_HOME=str(self.home)))
        self.assertEqual([s.headers.get("Authorization") for s in self.hub.downloads()], [None] * 2)

    def test_a_rejected_token_does_not_block_a_public_model(self):
        self.assert_whole(self.pull(HF_TOKEN="expired"))
        self.assert_fails(2, "your token was rejected", "org/absent", HF_TOKEN="expired")

    def test_resumes_after_a_cut_an_error_and_a_stall(self):
        self.hub.faults = ["cut", "fail", "stall"]
        self.assert_whole(self.pull(HF_HUB_DOWNLOAD_TIMEOUT="1"))
        later = CUT + (len(NEEDED[WEIGHTS]) - CUT) * 2 // 5
        self.assertEqual(self.ranges(), [None, *(f"bytes={at}-" for at in (CUT, CUT, later))])

    def test_starts_again_if_the_range_is_ignored(self):
        self.hub.faults = ["cut", "no range"]
        self.assert_whole(self.pull())
        self.assertEqual(len(self.ranges()), 2)

    def test_a_later_run_resumes_an_interrupted_one(self):
        self.hub.faults = ["stall"]
        process = self.start("pull", "org/world")
        partial = self.root / "blobs" / f"{hash_of(WEIGHTS, NEEDED[WEIGHTS])}.incomplete"
        while process.poll() is None and not (partial.exists() and partial.stat().st_size == CUT):
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        process.communicate()
        self.assertFalse((self.root / "snapshots" / self.commit / WEIGHTS).exists())
        self.assert_whole(self.pull())
        self.assertEqual(self.ranges(), [None, f"bytes={CUT}-"])

    def test_damage_is_fetched_again_and_never_kept(self):
        self.hub.faults = ["damage"] * 3
        self.assert_fails(3, "model.safetensors of org/world arrived damaged")
        self.assertEqual(len(list((self.root / "blobs").iterdir())), 1)
        self.assert_whole(self.pull())

    def test_a_deleted_blob_is_fetched_again(self):
        (self.pull() / WEIGHTS).resolve().unlink()
        self.assert_whole(self.pull())

    def test_a_file_that_is_damaged_in_the_cache_is_mended(self):
        folder, video = self.pull(), self.generate("org/world")
        whole, status = NEEDED[WEIGHTS], (folder / WEIGHTS).stat()
        # A failing disk changes neither the size nor the time, which only `pull` sees through.
        (folder / WEIGHTS).write_bytes(whole[:-4] + b"oops")
        os.utime(folder / WEIGHTS, ns=(status.st_atime_ns, status.st_mtime_ns))
        self.assert_fails(2, "model.safetensors of org/world is damaged", HF_HUB_OFFLINE="1")
        self.assert_whole(self.pull())
        for path, damaged in ((WEIGHTS, whole[:-4] + b"oops"), (VAE, b""), (CONFIG, b"d_model: 1")):
            (folder / path).write_bytes(damaged)
        self.assertTrue(self.generate("org/world") == video)
        self.assert_whole(folder)

    def test_a_cache_without_links_is_mended_too(self):
        folder = self.pull()
        (folder / WEIGHTS).resolve().rename(folder / WEIGHTS)
        (folder / WEIGHTS).write_bytes(NEEDED[WEIGHTS][:CUT])
        self.assert_whole(self.pull())

    def test_shards_give_the_same_video(self):
        files = {path: NEEDED[path] for path in (CONFIG, VAE)} | in_shards(NEEDED[WEIGHTS])
        self.hub.publish("org/sharded", files)
        self.assert_whole(self.pull("org/sharded"), files)
        video = self.generate("org/sharded", HF_HUB_OFFLINE="1")
        self.assertTrue(video == self.generate("org/world"))

    def test_two_processes_download_once(self):
        self.hub.faults = ["pause"]
        first = self.start("pull", "org/world")
        self.assertTrue(self.hub.stalled.wait(30))
        second = self.start("pull", "org/world")
        self.assertIn("waiting for another download", second.stderr.readline())
        self.hub.resume.set()
        for process in (first, second):
            self.assert_whole(self.finish(process))
        self.assertEqual(self.ranges(), [None])

    def test_waits_as_long_as_it_is_asked_to(self):
        self.hub.errors = [(429, {"Retry-After": 1}), (408, {}), (500, {"Retry-After": 0})]
        start = time.monotonic()
        self.assert_whole(self.pull())
        self.assertGreater(time.monotonic() - start, 1)

    def test_waits_out_a_rate_limit_and_says_so(self):
        self.hub.errors = [(429, {"RateLimit": '"api";r=90;t=200, "resolvers";r=0;t=1'})]
        start = time.monotonic()
        process = self.start("pull", "org/world")
        self.assertIn("too many requests: waiting 1 s", process.stderr.readline())
        self.assert_whole(self.finish(process))
        self.assertGreater(time.monotonic() - start, 1)

        self.hub.errors = [(429, {"RateLimit": '"resolvers";r=0;t=299'})] * 2
        self.generate("org/world")  # What is cached needs no wait.
        process = self.start("pull", "org/world")
        self.assertIn("waiting 299 s", process.stderr.readline())
        process.terminate()
        process.communicate()

    def test_without_the_hub_the_cache_serves_or_the_missing_file_is_named(self):
        self.assert_fails(2, "config.yaml of org/world is not in the cache", HF_HUB_OFFLINE="1")
        self.pull("org/world", CONFIG)
        missing = "model.safetensors of org/world is not in the cache"
        self.assert_fails(2, missing, HF_HUB_OFFLINE="true")
        folder = self.pull(HF_HUB_OFFLINE="0")
        self.hub.errors = [(503, {"Retry-After": 0})] * 5
        self.assertEqual(self.pull(), folder)
        self.hub.close()
        self.assertEqual(self.pull(), folder)
        self.assert_fails(3, "cannot get config.yaml of org/other", "org/other")

    def test_a_failed_update_leaves_the_older_commit_usable(self):
        older = self.pull()
        self.hub.publish("org/world", NEEDED | {WEIGHTS: b"newer"})
        self.hub.faults = ["fail"] * 5
        self.assert_fails(3, "HTTP status 503")
        self.assertEqual(self.pull(HF_HUB_OFFLINE="1"), older)
        self.assertEqual((self.pull() / WEIGHTS).read_bytes(), b"newer")

    def test_refusals_name_their_cause(self):
        self.assert_fails(2, "org/absent is neither a folder nor a model", "org/absent")
        self.assert_fails(2, "org/world has no revision 'v9'", "org/world@v9")
        self.assert_fails(2, "org/world has no file absent.txt", "org/world", "absent.txt")
        self.assert_fails(2, "not a file's path within", "org/world", "../x")
        for name in ("world", "a/b/c", "../b", "org/world@", "org/world@../x"):
            self.assert_fails(2, "is not a model's name", name)
        self.assert_fails(2, "HF_ENDPOINT must be a URL", HF_ENDPOINT="::")
        self.assert_fails(2, "cannot write", HF_HUB_CACHE=str(ROOT / "README.md"))
        self.hub.errors = [(200, {"ETag": '"../../x"', "X-Repo-Commit": self.commit})]
        self.assert_fails(3, "did not give the commit, hash and size")
        self.hub.gated.add("org/world")
        self.assert_fails(2, f"accept its terms at {self.hub.url}/org/world")

    def test_a_bare_404_is_not_remembered(self):
        self.hub.errors = [(404, {})]
        self.assert_fails(2, "has no file config.yaml", f"org/world@{self.commit}")
        self.assert_whole(self.pull())

    def test_an_unsupported_model_is_refused_before_its_weights(self):
        config = (ROOT / "tests" / "golden" / "tiny" / CONFIG).read_bytes()
        gated = config.replace(b"gated_attn: false", b"gated_attn: true")
        self.hub.publish("org/world", NEEDED | {CONFIG: gated})
        self.assert_fails(2, "gated_attn")
        self.assertEqual(self.hub.downloads(), [])


if __name__ == "__main__":
    unittest.main()
