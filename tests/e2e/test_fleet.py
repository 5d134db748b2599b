"""Three hosts and a controller, each in its own network namespace, on a private bridge."""

import contextlib
import re
import sys
import time
from pathlib import Path

import pytest

from tests.support.ansible import install_collection, play
from tests.support.cluster import NEEDS_NAMESPACES, Cluster
from tests.support.world import ROOT, World, linked_copy

pytestmark = [pytest.mark.long, NEEDS_NAMESPACES]


def inventory_entry(cluster, number):
    home = cluster.add_host(number)
    return {
        "ansible_host": cluster.address(number),
        "ansible_ssh_private_key_file": cluster.key,
        "ansible_ssh_common_args": (
            f"-o StrictHostKeyChecking=no -o UserKnownHostsFile={home}/known"
        ),
        "ansible_python_interpreter": Path(sys.executable).resolve(),
        "venv": home / "env",
        "installkit_offline": True,
        "installkit_wheelhouse": cluster.world.folder / "house",
    }


@pytest.fixture
def network(world):
    """The controller's namespace, and each host's inventory entry."""
    with contextlib.ExitStack() as cleanup:
        cluster = Cluster(world, cleanup)
        yield cluster.controller, {f"host{n}": inventory_entry(cluster, n) for n in (1, 2, 3)}


def test_three_hosts_get_horovod_from_one_compile(world, network, tmp_path_factory):
    controller, hosts = network
    source = World(tmp_path_factory.mktemp("source")).use_registries()
    source.run("apply", "parts/torch.yaml")
    source.run("bundle", "horovod", "-o", world.folder / "house")
    for host in hosts.values():
        linked_copy(source.prefix, host["venv"])
    collection, start = install_collection(world.folder / "collection"), time.monotonic()

    process, recap = play(
        world, collection, ROOT / "examples/fleet.yml", hosts, "-v", under=controller
    )
    assert [(counts["changed"], counts["failed"]) for counts in recap.values()] == [(1, 0)] * 3, (
        process.stdout[-6000:]
    )
    assert "3 Horovod ranks trained" in process.stdout
    assert len(list(world.folder.glob("host*/cache/wheels/*/*.whl"))) == 1
    took = re.findall(
        r'"name": "horovod", [^\n]*?"seconds": ([\d.]+), "status": "changed"', process.stdout
    )
    print(f"the play took {time.monotonic() - start:.0f} s; the hosts' Horovod steps took {took}")

    start = time.monotonic()
    _, recap = play(world, collection, ROOT / "examples/fleet.yml", hosts, under=controller)
    assert [(counts["changed"], counts["failed"]) for counts in recap.values()] == [(0, 0)] * 3
    print(f"again: {time.monotonic() - start:.0f} s")
