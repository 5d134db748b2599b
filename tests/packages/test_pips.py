"""Everything that pip_script.py changes in pip, with several pips.

INSTALLKIT_TEST_PIPS adds some, as `PYTHON` or `PYTHON=FOLDER_WITH_PIP`, separated by spaces.
"""

import dataclasses
import os
import sys
import zipfile

import pytest

from installkit.packages.files import Planned
from installkit.target.interpreter import inspect_target
from tests.support import index as served

PIPS = [sys.executable, *os.environ.get("INSTALLKIT_TEST_PIPS", "").split()]


@pytest.fixture(params=PIPS)
def client(client, world, index, request, monkeypatch):
    python, _, folder = request.param.partition("=")
    client.target = inspect_target(python)
    world.env["PYTHONPATH"] = folder
    monkeypatch.setattr("installkit.packages.pip.sys", type("Sys", (), {"path": []}))
    if newer := os.environ.get("INSTALLKIT_TEST_PIP_WHEEL"):  # for a Python whose pip is too old
        world.packages.joinpath(os.path.basename(newer)).symlink_to(newer)
    return client


@pytest.fixture
def with_metadata(world, monkeypatch):
    original = served._Handler._body

    def body(handler, path):
        if path.endswith(".metadata"):
            with zipfile.ZipFile(world.packages / os.path.basename(path)[:-9]) as wheel:
                return wheel.read(next(name for name in wheel.namelist() if "METADATA" in name))
        if path.startswith("/simple/ext"):
            attributes = b'<a data-core-metadata="true" data-dist-info-metadata="true" '
            return original(handler, path).replace(b"<a ", attributes)
        return original(handler, path)

    monkeypatch.setattr(served._Handler, "_body", body)


def test_resolve_fetch_and_build(client, index, toy, with_metadata):
    project = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    toy.publish("1.0", files={"pyproject.toml": project})
    client.world.env |= dict.fromkeys(["TOY_BUILDS", "TOY_HOOK", "TOY_FLAVOUR", "MAX_JOBS"], "true")
    client.install("base", "1.0")
    for version in ("1.0", "2.0"):
        client.publish("ext", version, f"base>={version}", "skipped", "toy==1.0")
    sources = client.index()
    options = {"index": sources, "pinned": ["base"], "ignored": ["skipped"]}
    packages = client.resolve(planned=[Planned("mine", "1", ["ext"])], **options)
    if packages[0].file.has_metadata:  # pip 22.2 does not know of metadata files
        assert not [path for path, _ in index.requests if "/ext-" in path and path[-4:] == ".whl"]
    names = [path.name.split("-")[:2] for path in sources.wheels(packages, client.reporter)]
    assert names == [["ext", "1.0"], ["toy", "1.0"]]
    assert client.error("ext>1", **options)[1] == "dependency-conflict"
    index.faults["simple/ext"] = ["truncate"] * 9
    assert client.error("ext", **options)[:2] == ("TransientError", "network-timeout")


def test_wheels_for_another_host(client):
    client.target = dataclasses.replace(client.target, version="3.8.0", abi="cp38")
    tag = f"cp38-cp38-manylinux2014_{os.uname().machine}"
    client.publish("dep", "1.0", "old; python_version == '3.8'", tag=tag)
    client.publish("dep", "2.0", tag=tag.replace("38", "39"))
    client.publish("old", "1.0")
    sources = client.index(glibc="2.28")
    assert [file.version for file in sources.wheels_of("dep", client.reporter)] == ["1.0"]
    assert client.versions("dep", index=sources) == {"dep": "1.0", "old": "1.0"}
