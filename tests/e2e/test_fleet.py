"""Three hosts and a controller, each in its own network namespace, on a private bridge."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support.ansible import install_collection, play
from tests.support.world import ROOT, World, linked_copy, wait_until

pytestmark = [
    pytest.mark.long,
    pytest.mark.skipif(os.geteuid() != 0 or not shutil.which("sshd"), reason="needs root and sshd"),
    pytest.mark.skipif(not shutil.which("ip"), reason="needs iproute2"),
]


def ip(*words):
    subprocess.run(["ip", *words], check=True)


@pytest.fixture
def network(world):
    """The controller's namespace, and each host's inventory entry."""
    prefix, hosts = f"installkit{os.getpid()}", {}
    for key in ("host_key", "user_key"):
        subprocess.run(
            ["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", world.folder / key], check=True
        )
    Path("/run/sshd").mkdir(exist_ok=True)
    with contextlib.ExitStack() as cleanup:
        for number in range(4):
            space = f"{prefix}-{number}"
            ip("netns", "add", space)
            cleanup.callback(ip, "netns", "delete", space)
            ip("-n", space, "link", "set", "lo", "up")
            if number == 0:
                ip("-n", space, "link", "add", "eth0", "type", "bridge")
            else:
                ip(
                    "-n",
                    f"{prefix}-0",
                    "link",
                    "add",
                    f"port{number}",
                    "type",
                    "veth",
                    "peer",
                    "eth0",
                    "netns",
                    space,
                )
                ip("-n", f"{prefix}-0", "link", "set", f"port{number}", "master", "eth0", "up")
            ip("-n", space, "address", "add", f"192.0.2.{10 + number}/24", "dev", "eth0")
            ip("-n", space, "link", "set", "eth0", "up")
            if number:
                hosts[f"host{number}"] = start_sshd(world, space, number, cleanup)
        yield ["ip", "netns", "exec", f"{prefix}-0"], hosts


def start_sshd(world, space, number, cleanup):
    home = world.folder / f"host{number}"
    settings = f"""
        HostKey {world.folder}/host_key
        AuthorizedKeysFile {world.folder}/user_key.pub
        StrictModes no
        PidFile {home}/sshd.pid
        Subsystem sftp internal-sftp
        SetEnv INSTALLKIT_CACHE={home}/cache XDG_STATE_HOME={home}/state XDG_CACHE_HOME={home}/xdg
    """
    command = [shutil.which("sshd"), "-D", "-f", world.write(f"host{number}/sshd_config", settings)]
    sshd = subprocess.Popen(["ip", "netns", "exec", space, *command])
    cleanup.callback(sshd.wait)
    cleanup.callback(sshd.terminate)
    wait_until((home / "sshd.pid").exists)
    return {
        "ansible_host": f"192.0.2.{10 + number}",
        "ansible_ssh_private_key_file": world.folder / "user_key",
        "ansible_ssh_common_args": (
            f"-o StrictHostKeyChecking=no -o UserKnownHostsFile={home}/known"
        ),
        "ansible_python_interpreter": Path(sys.executable).resolve(),
        "venv": home / "env",
        "installkit_offline": True,
        "installkit_wheelhouse": world.folder / "house",
    }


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
    assert len(re.findall(r'"stdout": "[^"]*3 hosts summed to 6', process.stdout)) == 3
    assert len(list(world.folder.glob("host*/cache/wheels/*/*.whl"))) == 1
    took = re.findall(
        r'"name": "horovod", [^\n]*?"seconds": ([\d.]+), "status": "changed"', process.stdout
    )
    print(f"the play took {time.monotonic() - start:.0f} s; the hosts' Horovod steps took {took}")

    start = time.monotonic()
    _, recap = play(world, collection, ROOT / "examples/fleet.yml", hosts, under=controller)
    assert [(counts["changed"], counts["failed"]) for counts in recap.values()] == [(0, 0)] * 3
    print(f"again: {time.monotonic() - start:.0f} s")
