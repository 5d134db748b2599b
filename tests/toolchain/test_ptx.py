"""What a CUDA build is told to compile, what its receipt says, and what identifies it."""

import contextlib

import pytest

from installkit import load_recipe
from installkit.engine.executor import Executor
from installkit.host.facts import Host
from installkit.host.search import Search
from installkit.model.report import Report
from installkit.steps.context import Context, Options
from installkit.target.interpreter import inspect_target
from tests.support.hosts import MadeUpHost


@pytest.fixture
def build_for(world, monkeypatch):
    """DeepSpeed's build step on a made-up host, given an earlier build's architectures."""
    monkeypatch.setattr("installkit.build.trial.Trial.compiler", lambda *_: None)
    host = MadeUpHost(world.folder, world.prefix)
    host.gcc("12.2.0")
    host.cuda("12.1")
    host.torch("2.4.1+cu121", "12.1")
    with contextlib.ExitStack() as cleanup:

        def build_for(archs, earlier=None):
            recipe = load_recipe("deepspeed", vars={"cuda_archs": archs})
            target = inspect_target(world.python)
            context = Context(recipe, target, Options("plan"), None, cleanup)
            context.host = Host(Search(host.env, world.prefix, target.site_dirs, host.root))
            context.precedents = lambda: [{"cuda.archs": earlier}] if earlier else []
            context.notes = []
            Executor(context, Report("plan"))
            context.note = lambda *findings: context.notes.extend(found.id for found in findings)
            return context.steps[-1]

        yield build_for


@pytest.mark.parametrize(
    ("asked", "built"),
    [("8.0", "8.0+PTX"), ("8.0+PTX", "8.0+PTX"), ("7.0+PTX,9.0", "7.0+PTX;9.0+PTX")],
)
def test_the_build_is_asked_for_the_ptx_that_its_receipt_records(build_for, tmp_path, asked, built):
    maker = build_for(asked).maker()
    assert maker.toolset.environment({}, tmp_path)["TORCH_CUDA_ARCH_LIST"] == built
    assert maker.facts()["cuda.archs"] == built


@pytest.mark.parametrize(
    ("asked", "earlier", "warned"),
    [
        ("auto", "8.0", False),
        ("8.0", "8.0", False),
        ("8.0+PTX", "8.0", True),
        ("auto", "8.0+PTX", False),
        ("8.0+PTX", "8.0+PTX", False),
    ],
)
def test_ptx_alone_causes_no_rebuild(build_for, asked, earlier, warned):
    step = build_for(asked, earlier)
    assert step.identity().inputs()["cuda_archs"] == "8.0"
    assert ("ptx-not-built" in step.context.notes) == warned
