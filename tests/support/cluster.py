"""Hosts with their own network, name and sshd, joined by bridges in a controller's namespace."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.world import wait_until

NEEDS_NAMESPACES = pytest.mark.skipif(
    os.geteuid() != 0 or not (shutil.which("sshd") and shutil.which("ip")),
    reason="needs root, sshd and iproute2",
)
NEEDS_PDSH = pytest.mark.skipif(not shutil.which("pdsh"), reason="needs pdsh")
NETWORKS = {"eth0": "192.0.2", "ib0": "198.51.100"}


def ip(words):
    subprocess.run(["ip", *words.split()], check=True)


class Cluster:
    """Host N is 192.0.2.(10 + N), and the controller is number 0."""

    def __init__(self, world, cleanup, interfaces=("eth0",)):
        self.world, self.cleanup, self.interfaces = world, cleanup, interfaces
        self.key = world.folder / "user_key"
        for key in (world.folder / "host_key", self.key):
            subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", key], check=True)
        Path("/run/sshd").mkdir(exist_ok=True)
        self.join(0)
        self.controller = ["ip", "netns", "exec", self.space(0)]

    def space(self, number):
        return f"installkit{os.getpid()}-{number}"

    def address(self, number, interface="eth0"):
        return f"{NETWORKS[interface]}.{10 + number}"

    def join(self, number):
        space, hub = self.space(number), self.space(0)
        ip(f"netns add {space}")
        self.cleanup.callback(ip, f"netns delete {space}")
        ip(f"-n {space} link set lo up")
        for name in self.interfaces:
            if number:
                ip(f"-n {hub} link add {name}-{number} type veth peer {name} netns {space}")
                self.plug(number, name)
            else:
                ip(f"-n {hub} link add {name} type bridge")
            ip(f"-n {space} address add {self.address(number, name)}/24 dev {name}")
            ip(f"-n {space} link set {name} up")

    def plug(self, number, interface):
        ip(f"-n {self.space(0)} link set {interface}-{number} master {interface} up")

    def unplug(self, number, interface):
        """The link stays up and carries nothing, as behind a switch that is set up wrongly."""
        ip(f"-n {self.space(0)} link set {interface}-{number} nomaster")

    def write_names(self, number, own_address=None):
        """Write the host's /etc/hosts, in place as it is mounted. It calls itself `own_address`."""
        addresses = {one: self.address(one) for one in range(1, 9)}
        addresses[number] = own_address or addresses[number]
        lines = "".join(f"{address} host{one}\n" for one, address in addresses.items())
        return self.world.write(f"host{number}/names", f"127.0.0.1 localhost\n{lines}")

    def own_files(self, number):
        """Return mounts by which a host knows the others, asks no name server and has a key."""
        home = self.world.folder / f"host{number}"
        ssh = f"IdentityFile {self.key}\nUserKnownHostsFile {home}/known\n"
        ssh += "StrictHostKeyChecking accept-new\nLogLevel ERROR\n"
        sources = "passwd: files\ngroup: files\nshadow: files\nhosts: files\n"
        return {
            "/etc/hosts": self.write_names(number),
            "/etc/nsswitch.conf": self.world.write(f"host{number}/nsswitch.conf", sources),
            "/etc/ssh/ssh_config": self.world.write(f"host{number}/ssh_config", ssh),
        }

    def add_host(self, number, mounts=None):
        """`mounts` maps a path to the folder that this host alone has there."""
        self.join(number)
        home = self.world.folder / f"host{number}"
        settings = f"""
            HostKey {self.world.folder}/host_key
            AuthorizedKeysFile {home}/authorized_keys
            StrictModes no
            PidFile {home}/sshd.pid
            Subsystem sftp internal-sftp
            SetEnv INSTALLKIT_CACHE={home}/cache XDG_STATE_HOME={home}/state \
                XDG_CACHE_HOME={home}/xdg TMPDIR={home}/tmp HOME={home}
        """
        config = self.world.write(f"host{number}/sshd_config", settings)
        (home / "tmp").mkdir()
        shutil.copy(f"{self.key}.pub", home / "authorized_keys")
        mounts = {**self.own_files(number), **(mounts or {})}
        steps = [f"mount --bind {own} {path}" for path, own in mounts.items()]
        steps += [f"hostname host{number}", f"exec {shutil.which('sshd')} -D -f {config}"]
        inside = ["ip", "netns", "exec", self.space(number), "unshare", "--uts"]
        sshd = subprocess.Popen([*inside, "sh", "-c", " && ".join(steps)])
        self.cleanup.callback(sshd.wait)
        self.cleanup.callback(sshd.terminate)
        wait_until((home / "sshd.pid").exists)
        return home
