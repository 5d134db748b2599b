import contextlib
import getpass
import os
from dataclasses import replace
from pathlib import Path

import pytest

from installkit.cli.doctor_views import anonymous
from installkit.diagnose.causes import causes
from installkit.engine.doctor.examination import examine
from installkit.engine.doctor.modules import top_level_modules
from installkit.host.facts import Host
from installkit.host.search import Search
from installkit.model.report import Report
from installkit.recipe.spec import Recipe
from installkit.steps.context import Context, Options
from installkit.target.interpreter import inspect_target
from tests.support.ailments import CASES, Ward
from tests.support.world import snapshot


@pytest.fixture
def ward(world, monkeypatch):
    return Ward(world, monkeypatch)


def examined(ward):
    target = replace(inspect_target(ward.prefix / "bin/python"), **ward.target)
    report = Report("doctor")
    with contextlib.ExitStack() as cleanup:
        context = Context(
            Recipe("doctor", "", Path(), {}, ()), target, Options("doctor"), None, cleanup
        )
        context.host = Host(Search(ward.env, target.prefix, target.site_dirs, ward.root))
        examine(context, report)
    return report


def test_a_healthy_host_gets_no_alarm(ward):
    ward.horovod()
    report = examined(ward)
    assert [finding.id for finding in report.findings] == ["ops-not-prebuilt"]
    assert (report.ok, report.facts["gpus"], report.facts["horovod"]) == (
        True,
        ["1 x NVIDIA Test (8.0)"],
        ["0.28.1: torch, gloo"],
    )


@pytest.mark.parametrize("cause", CASES)
def test_a_cause_is_detected(ward, cause):
    CASES[cause](ward)
    assert cause in causes()
    assert cause in [finding.id for finding in examined(ward).findings]


def test_a_torch_that_cannot_be_imported_exits_3_and_nothing_is_written(world, ward):
    ward.raising("torch", "something new")
    before = snapshot(world.folder)
    result = world.run("doctor", code=3)
    assert (result.ids(), result.report["facts"]["torch"]) == (
        ["torch-broken"],
        ["2.4.0+cu124: CUDA 12.4, does not work"],
    )
    assert snapshot(world.folder) == before


def test_markdown_has_no_names_or_secrets(world, ward):
    ward.raising(
        "torch",
        f"{world.home}/lib /home/ada/x https://me:hunter2@example.org my-token-value 10.1.2.3",
    )
    result = world.cli(
        "doctor", "--markdown", "--python", world.python, env={"HF_TOKEN": "my-token-value"}
    )
    assert "ImportError: ~/lib /home/USER/x https://****@example.org **** ADDRESS" in result.out


def test_the_user_and_the_host_are_not_named(monkeypatch):
    monkeypatch.setattr(getpass, "getuser", lambda: "ada")
    monkeypatch.setattr(os, "uname", lambda: os.uname_result(("", "gpu7.example.org", "", "", "")))
    assert (
        anonymous("/scratch/ada/adam on gpu7, gpu7.example.org")
        == "/scratch/USER/adam on HOST, HOST"
    )


def test_modules_are_told_from_other_files():
    names = "a/__init__.py a/b/__init__.py ns/c/__init__.py d.py e.abi3.so libf.so a.libs/g.so"
    names += " tests/__init__.py scripts/run.py h.pth a-1.dist-info/RECORD"
    files = ["bin/tool.py", *(f"lib/python3.9/site-packages/{name}" for name in names.split())]
    assert top_level_modules(files) == ["a", "d", "e", "ns.c"]
