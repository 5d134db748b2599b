import contextlib
import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from installkit import load_recipe
from installkit.cache import wheels
from installkit.environment.interpreter import inspect_target
from installkit.environment.snapshot import Snapshot
from installkit.host.facts import Host
from installkit.host.search import Search
from installkit.host.system import System
from tests.support.hosts import MadeUpHost
from tests.support.planning import last_build, request_of
from tests.support.world import ROOT, World, linked_copy

AVX2 = "cx16 lahf_lm popcnt sse4_1 sse4_2 ssse3 avx avx2 bmi1 bmi2 f16c fma abm movbe xsave"
USUAL = {
    "gcc": "12.2.0",
    "torch": "2.1.2+cu121",
    "torch_cuda": "12.1",
    "nvcc": "12.1",
    "nccl": "2.18.3",
    "mpi": "openmpi",
    "cpu": AVX2,
    "glibc": "2.36",
    "abi": "cp311",
    "edit": "-g0",
    "vars": {},
}


@pytest.fixture
def entry(tmp_path_factory, monkeypatch):
    """The cache entry of the NCCL recipe's wheel, on a made-up host in a new place each time."""
    monkeypatch.setattr("installkit.builder.trial.Trial.compiler", lambda *_: None)
    monkeypatch.setattr("installkit.builder.trial.Trial.mpi", lambda *_, **__: None)

    def entry(**changes):
        spec, world = {**USUAL, **changes}, World(tmp_path_factory.mktemp("host"))
        host = MadeUpHost(world.folder, world.prefix)
        host.gcc(spec["gcc"])
        host.cuda(spec["nvcc"])
        host.mpi(kind=spec["mpi"])
        host.nccl(host.site / "nvidia/nccl", spec["nccl"])
        host.torch(spec["torch"], spec["torch_cuda"])
        host.file("proc/cpuinfo", f"flags : {spec['cpu']}\n")
        edits = Path(
            shutil.copytree(ROOT / "recipes", world.folder / "recipes"), "horovod/edits.yaml"
        )
        edits.write_text(edits.read_text().replace("-g0", spec["edit"]))
        recipe = load_recipe(
            world.folder / "recipes/horovod-nccl.yaml", vars={"cuda_archs": "9.0", **spec["vars"]}
        )
        with contextlib.ExitStack() as cleanup:
            target = replace(inspect_target(world.python), abi=spec["abi"])
            facts = Host(Search(host.env, world.prefix, target.site_dirs, host.root))
            facts.system = System(glibc=spec["glibc"])
            build, _ = last_build(recipe, Snapshot(target, facts), cleanup)
            return wheels.entry_name(request_of(build).key())

    return entry


def test_no_path_is_in_the_key(entry):
    assert entry() == entry()


@pytest.mark.parametrize(
    "change",
    [
        {"vars": {"horovod": "0.28.0"}},
        {"vars": {"cuda_archs": "8.0"}},
        {"vars": {"debug": "yes"}},
        {"edit": "-g1"},
        {"abi": "cp312"},
        {"torch": "2.1.1+cu121"},
        {"torch_cuda": "12.2"},
        {"nvcc": "12.2"},
        {"nccl": "2.19.3"},
        {"gcc": "12.3.0"},
        {"cpu": "sse2"},
        {"glibc": "2.28"},
        {"mpi": "mpich"},
    ],
    ids=json.dumps,
)
def test_changing_a_part_of_the_key_misses(entry, change):
    assert entry(**change) != entry()


def test_a_changed_source_misses(toy):
    toy.apply()
    toy.publish("1.0", modules=4)
    assert (toy.apply().step("toy")["reason"], len(toy.builds)) == ("the source changed", 2)


def test_a_new_compiler_leaves_a_working_install_alone(world, toy):
    toy.write_recipe(before="  - compiler: {}")
    toy.apply()
    assert not toy.apply(env={"PATH": world.path_without("g++", "c++")}).changed


LINK = (
    "echo 'int answer() {{ return 42; }}' > a.c; "
    "echo 'int answer(); int ask() {{ return answer(); }}' > b.c; "
    "mkdir -p {0}; gcc -shared -fPIC a.c -o {0}/libanswer.so; "
    "gcc -shared -fPIC b.c -L{0} -lanswer -Wl,-rpath,{0} $LDFLAGS -o toy/libask.so"
)


def test_a_wheel_works_in_another_venv_once_the_first_and_the_cache_are_gone(world, toy):
    hook = LINK.format(world.site / "framework/lib")
    toy.apply(hook=hook)
    second = linked_copy(world.prefix, world.folder / "second")
    shutil.rmtree(world.prefix)
    world.prefix = second
    toy.apply(hook=hook)
    shutil.rmtree(world.cache)
    assert (
        world.evaluate(f"import ctypes; print(ctypes.CDLL('{world.site}/toy/libask.so').ask())")
        == "42"
    )
    assert (len(toy.builds), toy.apply(hook=hook).changed) == (1, False)


def test_a_wheel_that_leans_on_the_cache_is_not_kept(world, toy):
    assert toy.apply(hook=LINK.format(world.cache / "lib"), code=1).ids() == ["wheel-not-portable"]
    assert not list(world.cache.glob("wheels/*/*.whl"))


def test_the_cache_is_listed_and_pruned(world, toy):
    toy.write_recipe(build="requires: [setuptools]")
    toy.apply()

    def kinds(*arguments):
        return sorted(
            entry["kind"] for entry in world.cli("cache", *arguments, "--json").report["entries"]
        )

    assert kinds() == ["downloads", "sources", "tools", "unpacked", "wheels"]
    assert (kinds("prune"), len(kinds("prune", "--all")), kinds()) == ([], 5, [])
    assert not toy.apply().changed


@pytest.mark.skipif(not shutil.which("ccache"), reason="needs ccache")
def test_ccache_hits_from_one_builds_folder_to_the_next(world, toy):
    for _ in range(2):
        toy.apply(
            "--force", hook="echo 'const char* f = __FILE__;' > a.c; ccache gcc -g -c $PWD/a.c"
        )
    assert "direct_cache_hit\t1" in world.call("ccache", "--print-stats").stdout
