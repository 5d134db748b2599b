import os

import pytest

from installkit import load_recipe
from installkit.build.edits import apply_edits
from installkit.build.sources import find_source, unpack_source
from installkit.target.index import Index
from installkit.target.leases import no_hold
from installkit.target.pip_config import pip_settings


def pinned(name):
    return [(name, str(version)) for version in load_recipe(name).steps[-1].options["sha256"]]


@pytest.mark.parametrize(("name", "version"), [*pinned("horovod"), *pinned("deepspeed")])
def test_every_edit_fits_each_version_that_the_recipe_pins(tmp_path, name, version):
    """On whatever host: only the conditions on the package's own version are judged."""
    step, index = (
        load_recipe(name).steps[-1],
        Index(pip_settings(os.environ, tmp_path), None, offline=False),
    )
    archive = tmp_path / "source.tar.gz"
    index.download(
        find_source(name, version, "", index, no_hold),
        archive,
        step.options["sha256"][version],
        lambda _: None,
    )
    edits = [
        edit
        for when, edit in step.edits
        if all(
            condition.holds(lambda _: version)
            for condition in when
            if condition.name == "package.version"
        )
    ]
    root = unpack_source(archive, tmp_path / "source")
    apply_edits(root, edits)
    assert all(edit.new in (root / edit.file).read_text() for edit in edits)
    source = "\n".join(path.read_text() for path in root.glob("horovod/**/*.cc"))
    averages = [line for line in source.splitlines() if "ncclAvg" in line]
    assert all("GetSize() > 1" in line for line in averages), "NCCL would average over one rank"
