import json
import os
import sys

import pytest

from installkit import load_recipe
from installkit.builder.edits import apply_edits, mismatches
from installkit.builder.sources import open_source
from installkit.cache.leases import no_hold
from installkit.core.process.log import Log
from installkit.core.process.reporter import Reporter
from installkit.environment.interpreter import inspect_target
from installkit.index.client import Index


def pinned(name):
    return [(name, str(version)) for version in load_recipe(name).steps[-1].sha256]


@pytest.fixture(scope="module")
def fetch(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    reporter = Reporter(Log(lambda: folder / "log"), print, print, print)
    options = {"wheelhouse": None, "offline": False, "hold": no_hold, "writes_cache": False}
    index = Index(inspect_target(sys.executable), os.environ, scratch=lambda: folder, **options)

    def fetch(name, version, sha256):
        return index.fetch(index.find_source(name, version, sha256, reporter), reporter, sha256)

    return fetch


# The other releases that the recipe accepts.
UNPINNED = [
    pytest.param("horovod", version, marks=pytest.mark.long)
    for version in [
        "0.20.0",
        "0.20.3",
        "0.21.0",
        "0.21.1",
        "0.21.2",
        "0.22.0",
        "0.23.0",
        "0.24.0",
        "0.24.1",
        "0.24.2",
        "0.26.0",
    ]
]


@pytest.mark.parametrize(("name", "version"), [*pinned("horovod"), *pinned("deepspeed"), *UNPINNED])
def test_every_edit_fits_each_version_that_the_recipe_accepts(tmp_path, fetch, name, version):
    """On whatever host: only the conditions on the package's own version are judged."""
    step = load_recipe(name).steps[-1]
    edits = [
        edit
        for when, edit in step.edits
        if all(one.holds(lambda _: version) for one in when if one.name == "package.version")
    ]
    archive = fetch(name, version, step.sha256.get(version, ""))
    root = open_source(archive).unpack(tmp_path / "source")
    assert not mismatches(root, edits)
    apply_edits(root, edits)
    assert all(edit.new in (root / edit.file).read_text() for edit in edits)
    source = "\n".join(path.read_text() for path in root.glob("horovod/**/*.cc"))
    averages = [line for line in source.splitlines() if "ncclAvg" in line]
    assert all("GetSize() > 1" in line for line in averages), "NCCL would average over one rank"


def test_plan_finds_that_a_real_source_is_too_old_for_the_edits(with_torch, fetch):
    """The source is not the version that the recipe is told, so no limit refuses it."""
    step = {"include": "horovod-cpu.yaml", "source": str(fetch("horovod", "0.19.5", ""))}
    recipe = with_torch.write("old.yaml", json.dumps({"name": "old", "steps": [step]}))
    result = with_torch.run("plan", recipe, code=1)
    assert set(result.ids()) == {"edit-mismatch"}
    assert "The edit of CMakeLists.txt does not fit: there is no such file" in result.out
