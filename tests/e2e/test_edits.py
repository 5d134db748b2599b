import os
import sys

import pytest

from installkit import load_recipe
from installkit.build.edits import apply_edits
from installkit.build.sources import open_source
from installkit.packages.index import Index
from installkit.process.log import Log
from installkit.process.reporter import Reporter
from installkit.target.interpreter import inspect_target
from installkit.target.leases import no_hold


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


@pytest.mark.parametrize(("name", "version"), [*pinned("horovod"), *pinned("deepspeed")])
def test_every_edit_fits_each_version_that_the_recipe_pins(tmp_path, fetch, name, version):
    """On whatever host: only the conditions on the package's own version are judged."""
    step = load_recipe(name).steps[-1]
    edits = [
        edit
        for when, edit in step.edits
        if all(one.holds(lambda _: version) for one in when if one.name == "package.version")
    ]
    root = open_source(fetch(name, version, step.sha256[version])).unpack(tmp_path / "source")
    apply_edits(root, edits)
    assert all(edit.new in (root / edit.file).read_text() for edit in edits)
    source = "\n".join(path.read_text() for path in root.glob("horovod/**/*.cc"))
    averages = [line for line in source.splitlines() if "ncclAvg" in line]
    assert all("GetSize() > 1" in line for line in averages), "NCCL would average over one rank"
