import os
import shutil
import sysconfig
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support.index import LoopbackIndex
from tests.support.toy import Toy
from tests.support.world import World

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_configure(config):
    """Give a host without Ninja ours. Extensions need one, and a test's own index has none."""
    if not shutil.which("ninja"):
        folder = Path(tempfile.mkdtemp(prefix="ninja-for-tests-"))
        config.add_cleanup(lambda: shutil.rmtree(folder))
        (folder / "ninja").symlink_to(Path(sysconfig.get_path("scripts"), "ninja"))
        os.environ["PATH"] += f":{folder}"


@pytest.fixture
def layout():
    """A test overrides this to run under every layout."""
    return "plain"


@pytest.fixture
def world(tmp_path, layout):
    """A venv, a home, a cache and a folder of packages, all of the test's own."""
    return World(tmp_path).lay_out(layout)


@pytest.fixture
def toy(world):
    return Toy(world)


@pytest.fixture
def inside(world, monkeypatch):
    """The same world, for the library."""
    for name in set(os.environ) - set(world.env):
        monkeypatch.delenv(name)
    for name, value in world.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(world.folder)
    return world


@pytest.fixture
def index(world):
    with LoopbackIndex(world.packages) as server:
        world.env.pop("PIP_NO_INDEX")
        world.env.pop("PIP_FIND_LINKS")
        world.env |= {
            "PIP_INDEX_URL": server.url,
            "PIP_DEFAULT_TIMEOUT": "1",
            "PIP_NO_CACHE_DIR": "1",
        }
        world.lend_pip()
        yield server


def needs_venv(item):
    """Whether a test has a world, or a folder that is so costly to fill that tests share it."""
    fixtures = [versions[-1] for versions in item._fixtureinfo.name2fixturedefs.values()]
    shares_folder = any(
        fixture.scope != "function" and "tmp_path_factory" in fixture.argnames
        for fixture in fixtures
    )
    makes_own_world = hasattr(item.module, "World")
    return "world" in item.fixturenames or makes_own_world or shares_folder


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark the tests that need a venv, and keep those that share a costly fixture on one worker."""
    for item in items:
        folder = item.path.parent.name
        installs_real_packages = folder in ("e2e", "ansible")
        if installs_real_packages:
            item.add_marker(pytest.mark.xdist_group(folder))
        if installs_real_packages or needs_venv(item):
            item.add_marker(pytest.mark.venv)
