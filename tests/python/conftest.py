import os
import subprocess
from pathlib import Path

import pytest

import weft

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("WEFT_BUILD_DIR", ROOT / "build"))


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not weft.cuda_device_count():
        pytest.skip("no GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture
def cli(tmp_path):
    """Runs the `weft` command in a scratch folder with a cache of its own, and checks its exit status."""

    def run(*words, status=0, env=None, **options):
        environment = os.environ | {"WEFT_CACHE_DIR": str(tmp_path / "cache")} | (env or {})
        command = [BUILD / "bin" / "weft", *map(str, words)]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False, **options
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run


@pytest.fixture
def examples():
    return ROOT / "examples"
