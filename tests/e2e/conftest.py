"""Real installs. `make demo` runs once, and its torch and its cache serve every other test."""

import contextlib
import shutil
import subprocess

import pytest

from tests.support.training_hosts import Hosts
from tests.support.world import ROOT, World, linked_copy


@pytest.fixture(scope="session")
def clone(tmp_path_factory):
    """The working tree, as a repository of its own."""
    folder = tmp_path_factory.mktemp("clone")
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    git = "git -c user.name=test -c user.email=test@localhost"
    commit = f"git init -q && git add -A && {git} commit -qm test"
    subprocess.run(commit, shell=True, cwd=folder, check=True)
    return folder


@pytest.fixture(scope="session")
def demo(clone, tmp_path_factory):
    world = World(tmp_path_factory.mktemp("demo"), clone / ".demo").use_registries()
    world.first_run = world.call("make", "demo", cwd=clone)
    assert world.first_run.returncode == 0, world.first_run.stdout + world.first_run.stderr
    return world


@pytest.fixture(scope="session")
def new_world(demo, tmp_path_factory):
    def new_world(like=demo.prefix, without=("horovod*", "*installkit*")):
        folder = tmp_path_factory.mktemp("world")
        world = World(folder, linked_copy(like, folder / "env", without)).use_registries()
        world.env["INSTALLKIT_CACHE"] = str(demo.cache)
        return world

    return new_world


@pytest.fixture
def with_torch(new_world):
    return new_world()


@pytest.fixture
def bare(world):
    return world.use_registries()


@pytest.fixture(scope="session")
def plain_deepspeed(new_world):
    world = new_world()
    world.pip("install", "-q", "deepspeed==0.20.3")
    return world.prefix


@pytest.fixture
def with_deepspeed(new_world, plain_deepspeed):
    world = new_world(plain_deepspeed)
    shutil.copy(plain_deepspeed / "bin/ninja", world.prefix / "bin")  # the host may have none
    return world


@pytest.fixture(scope="session")
def with_both_trainers(tmp_path_factory):
    world = World(tmp_path_factory.mktemp("proven")).use_registries()
    world.run("apply", "parts/torch.yaml")
    world.run("install", "deepspeed", "horovod")
    return world.prefix


@pytest.fixture
def host_count():
    return 3


@pytest.fixture
def hosts(world, with_both_trainers, host_count):
    with contextlib.ExitStack() as cleanup:
        hosts = Hosts(world, cleanup, with_both_trainers, host_count)
        yield hosts
        hosts.assert_nothing_is_left(30)
