import os
import subprocess

import pytest
from harness import QUARK, ROOT, Server

# This keeps Ray on loopback, on Linux too. Ray reads it when it is imported.
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"


@pytest.fixture(scope="session")
def small_model(tmp_path_factory):
    """It makes 80 x 48 frames, 30 steps a second, and has 90 buttons."""
    folder = tmp_path_factory.mktemp("small")
    config = (ROOT / "tests/golden/odd-narrow/config.yaml").read_text()
    (folder / "config.yaml").write_text(config.replace("_fps: 30", "_fps: 120"))
    synth = [QUARK, "synth", "--config", folder / "config.yaml", "-o", folder / "model"]
    subprocess.run(synth, check=True, capture_output=True)
    (folder / "model/seed.png").write_bytes((ROOT / "models/demo/seed.png").read_bytes())
    return folder / "model"


@pytest.fixture
def start():
    """Starts servers, which must then stop cleanly."""
    servers = []

    def start(*arguments, **options):
        servers.append(Server(*arguments, **options))
        return servers[-1]

    yield start
    assert [server.stop() for server in servers] == [0] * len(servers)


@pytest.fixture
def server(start, small_model):
    return start("--model", small_model, "--max-worlds", "2")
