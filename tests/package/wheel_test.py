"""Builds a wheel, and uses it from outside the checkout."""

import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from cmake_test import ROOT, cached, run

DEMO = """
import quark
engine = quark.Engine()
engine.append_frame(quark.read_picture(quark.demo_model_folder() / "seed.png", 360, 640))
print(engine.gen_frame().shape, quark.demo_model_folder())
"""


class WheelTest(unittest.TestCase):
    def test_runs_the_demo_and_gives_the_command(self):
        with tempfile.TemporaryDirectory(prefix="quark") as name:
            home, pip = Path(name), [sys.executable, "-m", "pip"]
            # The build's own compiler, nanobind and flags, so that ccache has every object.
            os.environ["CXX"] = cached("CMAKE_CXX_COMPILER")
            strict = f"cmake.define.QUARK_WARNINGS_AS_ERRORS={cached('QUARK_WARNINGS_AS_ERRORS')}"
            options = ["--no-deps", "--no-build-isolation", f"--config-settings={strict}"]
            run(*pip, "wheel", *options, "--wheel-dir", home, ROOT)
            (wheel,) = home.glob("quark_cpp-*.whl")
            run(*pip, "install", "--no-deps", "--target", home / "site", wheel)

            os.environ["PYTHONPATH"] = str(home / "site")
            demo = (home / "site/quark/share/quark/models/demo").resolve()
            self.assertEqual(
                run(sys.executable, "-c", DEMO, cwd=home), f"(4, 360, 640, 3) {demo}\n"
            )
            command = home / "site/bin/quark"
            run(command, "generate", "--steps=1", "-o", "out.y4m", cwd=home)
            self.assertGreater((home / "out.y4m").stat().st_size, 640 * 360)
            self.assertEqual(
                subprocess.run([command, "nonsense"], capture_output=True).returncode, 2
            )


if __name__ == "__main__":
    unittest.main()
