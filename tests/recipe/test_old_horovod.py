"""Which Horovod the recipe accepts with which framework, on made-up hosts."""

import contextlib

import pytest

from installkit import load_recipe
from installkit.environment.interpreter import inspect_target
from installkit.environment.snapshot import Snapshot
from installkit.host.facts import Host
from installkit.host.search import Search
from installkit.planning.checks import incompatibilities
from tests.support.hosts import MadeUpHost
from tests.support.planning import last_build
from tests.support.world import ROOT

RELEASED = ROOT / "tests/released/formats/0.1.0/recipes/horovod-cpu.yaml"


@pytest.fixture
def host(world):
    host = MadeUpHost(world.folder, world.prefix)
    host.gcc("12.2.0")
    host.mpi()
    return host


@pytest.fixture
def spec_of(world, host, monkeypatch):
    monkeypatch.setattr("installkit.builder.trial.Trial.mpi", lambda *_, **__: None)
    target = inspect_target(world.python)
    with contextlib.ExitStack() as cleanup:

        def spec_of(recipe="horovod-cpu", **variables):
            facts = Host(Search(host.env, world.prefix, target.site_dirs, host.root))
            snapshot = Snapshot(target, facts)
            return last_build(load_recipe(recipe, vars=variables), snapshot, cleanup)[0]

        yield spec_of


@pytest.mark.parametrize(
    ("horovod", "torch", "nearest"),
    [
        ("0.19.5", "1.7.1", "0.20.3"),
        ("0.20.3", "2.13.0", "0.24.3"),
        ("0.21.0", "1.7.1", None),
        ("0.23.0", "1.10.2", None),
        ("0.21.3", "1.11.0", "0.24.3"),
        ("0.23.0", "2.13.0", "0.24.3"),
        ("0.24.0", "1.11.0", None),
    ],
)
def test_a_refusal_names_a_horovod_that_is_accepted(host, spec_of, horovod, torch, nearest):
    host.torch(torch)
    found = incompatibilities(spec_of(horovod=horovod))
    assert len(found) == (1 if nearest else 0)
    if nearest:
        assert f"--set horovod={nearest}" in found[0].remedy
        assert not incompatibilities(spec_of(horovod=nearest))


def test_with_no_torch_and_none_old_enough_on_offer_the_limit_is_named(world):
    refused = world.run("plan", "horovod-cpu", "--set=horovod=0.22.1", code=3)
    found = refused.finding("horovod-too-old-for-torch")
    assert found["summary"] == "horovod 0.22.1 does not work with torch 2.13.0"
    assert "--set torch=1.10.2" in found["remedy"]


def test_a_build_for_tensorflow_alone_has_no_limit_on_torch(host, spec_of):
    host.torch("2.13.0")
    host.package("tensorflow", "2.4.1")
    spec = spec_of(horovod="0.21.3", frameworks="tensorflow")
    assert (incompatibilities(spec), spec.dependencies) == ([], ["numpy"])


def test_a_tensorflow_that_needs_cxx17_is_refused(host, spec_of):
    host.package("tensorflow", "2.10.0")
    (found,) = incompatibilities(spec_of(horovod="0.24.3"))
    assert "--set horovod=0.25.0" in found.remedy
    assert not incompatibilities(spec_of(horovod="0.25.0"))


@pytest.mark.parametrize("torch", ["1.7.1", "2.4.0"])
def test_edits_for_old_versions_rebuild_no_released_install(host, spec_of, torch):
    host.torch(torch)
    for version in ("0.25.0", "0.26.0", "0.26.1", "0.27.0", "0.28.0", "0.28.1"):
        assert spec_of(horovod=version).inputs() == spec_of(RELEASED, horovod=version).inputs()
