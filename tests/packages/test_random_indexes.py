"""Resolve on random indexes, and compare with pip. INSTALLKIT_TEST_SEEDS sets how many."""

import json
import os
import random
import re
import shutil

import pytest
from packaging.requirements import Requirement

from installkit.model.errors import InstallkitError
from installkit.packages.files import Planned

NAMES = ["aa", "bb", "cc", "dd", "ee"]
VERSIONS = ["1.0", "2.0", "3.0"]


def requirements(rng, names, count):
    limits = ["", "", ">=2", "<3", "<2", "!=2.0", ">=3"]
    return [name + rng.choice(limits) for name in rng.sample(names, min(count, len(names)))]


def pip(world, *arguments):
    return world.call(world.python, "-m", "pip", *arguments, "--disable-pip-version-check")


def pips_choice(world, *arguments):
    process = pip(world, "install", "--dry-run", "--quiet", "--report=-", *arguments)
    if process.returncode:
        assert "ResolutionImpossible" in process.stderr or "No matching" in process.stderr
        return None
    chosen = [entry["metadata"] for entry in json.loads(process.stdout)["install"]]
    return {one["name"]: one["version"] for one in chosen if one["name"] != "toy"}


def complaints(world):
    """Return each package whose requirement `pip check` finds unmet, with the dependency."""
    checked = pip(world, "check")
    found = re.findall(r"(?m)^(\S+) \S+ (?:requires|has requirement) (\w+)", checked.stdout)
    assert bool(found) == bool(checked.returncode)
    return set(found)


@pytest.mark.parametrize("seed", range(int(os.environ.get("INSTALLKIT_TEST_SEEDS", "6"))))
def test_the_result_agrees_with_pip_and_breaks_nothing(client, world, index, seed):
    rng = random.Random(seed)
    releases, installed = {}, {}
    for position, name in enumerate(NAMES):
        for version in VERSIONS:
            releases[name, version] = requirements(rng, NAMES[position + 1 :], rng.randint(0, 2))
            client.publish(name, version, *releases[name, version])
        if rng.random() < 0.7:
            installed[name] = rng.choice(VERSIONS)
            client.install(name, installed[name], *releases[name, installed[name]])
    protected = requirements(rng, sorted(installed), 3)
    client.install("app", "1.0", *protected)
    wanted = requirements(rng, NAMES, 2)
    toy = client.publish("toy", "1.0", *wanted, folder="built")
    before = complaints(world)

    def breaks(choice):
        """Return the requirements that were met, whose owner stays, and that `choice` breaks."""
        lines = list(protected)
        for name in installed.keys() - choice.keys():
            lines += releases[name, installed[name]]
        return [
            str(one)
            for one in map(Requirement, lines)
            if one.name in installed.keys() & choice.keys()
            and installed[one.name] in one.specifier
            and choice[one.name] not in one.specifier
        ]

    expected, limits = pips_choice(world, toy), []
    while expected and breaks(expected):
        limits += breaks(expected)
        expected = pips_choice(world, toy, "-c", world.write("c.txt", "\n".join(limits)))
    try:
        found = client.versions(planned=[Planned("toy", "1.0", wanted)])
    except InstallkitError as error:
        assert (expected, error.report.findings[0].id) == (None, "dependency-conflict")
        return
    assert found == expected
    for name, version in found.items():
        for info in world.site.glob(f"{name}-*.dist-info"):
            shutil.rmtree(info)
        client.install(name, version, *releases[name, version])
    client.install("toy", "1.0", *wanted)
    assert complaints(world) <= before
