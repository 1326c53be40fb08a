"""Installs the build, and builds and runs the examples against that alone."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["QUARK_BUILD_DIR"])


def run(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    if done.returncode != 0:
        raise AssertionError(f"{command} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def cached(name):
    lines = (BUILD / "CMakeCache.txt").read_text().splitlines()
    return next(line.partition("=")[2] for line in lines if line.startswith(f"{name}:"))


class InstalledPackageTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory(prefix="quark ")
        cls.addClassCleanup(folder.cleanup)
        cls.home = Path(folder.name)
        cls.prefix, cls.programs = cls.home / "moved", cls.home / "build"
        run("cmake", "--install", BUILD, "--prefix", cls.home / "installed")
        (cls.home / "installed").rename(cls.prefix)
        flags = f"-Wall -Wextra -Wno-missing-field-initializers -Werror {cached('CMAKE_CXX_FLAGS')}"
        options = [f"-DCMAKE_PREFIX_PATH={cls.prefix}", f"-DCMAKE_CXX_FLAGS={flags}"]
        options += [f"-DCMAKE_C_FLAGS=-std=c99 -pedantic {flags}", "-GNinja"]
        run("cmake", "-S", ROOT / "examples", "-B", cls.programs, *options)
        run("cmake", "--build", cls.programs)

    def test_the_c_example_writes_a_picture(self):
        seed = self.prefix / "share/quark/models/demo/seed.png"
        self.assertIn("Wrote walk.ppm", run(self.programs / "walk", seed, cwd=self.home))
        header, _, rgb = (self.home / "walk.ppm").read_bytes().partition(b"\n")
        self.assertEqual((header, len(rgb)), (b"P6 640 360 255", 640 * 360 * 3))
        self.assertGreater(len(set(rgb)), 100)

    def test_the_cpp_examples_run(self):
        self.assertEqual(run(self.programs / "one_world"), "4 frames of 640 x 360\n" * 4)
        self.assertIn("each world 4 frames", run(self.programs / "two_worlds"))

    def test_the_new_kernel_runs_and_prints_in_the_simulator(self):
        lines = run(self.programs / "new_kernel").splitlines()
        self.assertIn("row 2: the squares sum to 625", lines)
        self.assertEqual(lines[-3:], ["norm 0: 5", "norm 1: 15", "norm 2: 25"])

    def test_the_example_of_ops_runs(self):
        self.assertEqual(run(self.programs / "library_ops"), "0.881 0.119\n0.119 0.881\n")

    def test_the_command_finds_the_demo(self):
        run(self.prefix / "bin/quark", "generate", "--steps=1", "-o", "out.y4m", cwd=self.home)
        self.assertGreater((self.home / "out.y4m").stat().st_size, 640 * 360)

    def test_the_headers_need_nothing_else(self):
        include = self.prefix / "include"
        source = self.home / "all.cpp"
        source.write_text("".join(f'#include "{path}"\n' for path in include.rglob("*.h")))
        used = run(cached("CMAKE_CXX_COMPILER"), "-std=c++20", "-M", f"-I{include}", source)
        self.assertNotRegex(used, "fmt/|yaml|nlohmann|hwy")


if __name__ == "__main__":
    unittest.main()
