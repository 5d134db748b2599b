"""Hosts in network namespaces that have real DeepSpeed and Horovod."""

import subprocess
import time
from pathlib import Path

from tests.support.cluster import Cluster
from tests.support.world import COMMAND, finish, processes_marked, wait_until

# Run by every Python of one host. It acts only in a rank of the proof across hosts.
IN_ALL_GATHER = """
import os, time
if "PROOF_RANKS_BY_HOST" in os.environ:
    import torch.distributed
    real = torch.distributed.all_gather
    def all_gather(parts, own):
        {}
    torch.distributed.all_gather = all_gather
"""


class Hosts(Cluster):
    """Each has its own copy of the environment, at one path, and none has installkit."""

    def __init__(self, world, cleanup, prefix, count):
        super().__init__(world, cleanup, ("eth0", "ib0"))
        self.prefix, self.receptions = prefix, set(Path("/tmp").glob("installkit-ranks-*"))
        for number in range(1, count + 1):
            subprocess.run(["cp", "-al", prefix, world.folder / f"env{number}"], check=True)
            self.add_host(number, {prefix: world.folder / f"env{number}"})
        world.write("hostfile", "\n".join(f"host{n} slots=1" for n in range(1, count + 1)))
        named = "".join(f"Host host{n}\nHostName {self.address(n)}\n" for n in (1, 2, 3))
        rest = f"IdentityFile {self.key}\nUserKnownHostsFile {world.folder}/known\n"
        world.write("ssh_config", f"{named}Host *\n{rest}StrictHostKeyChecking accept-new\n")

    def site(self, number):
        return next(self.world.folder.glob(f"env{number}/lib/python3*/site-packages"))

    def in_all_gather(self, number, code):
        (self.site(number) / "sitecustomize.py").write_text(IN_ALL_GATHER.format(code))

    def start(self, recipe="horovod", *more):
        options = ["--hostfile", "hostfile", "--ssh", "ssh -F ssh_config", "--venv", self.prefix]
        argv = [
            *self.controller,
            *COMMAND,
            *self.world.arguments("verify", recipe, *options, *more),
        ]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(argv, env=self.world.env, cwd=self.world.folder, **pipes)

    def processes(self, number=""):
        return processes_marked(f"INSTALLKIT_CACHE={self.world.folder}/host{number}")

    def rank_of(self, number):
        ranks = [pid for pid, line in self.processes(number).items() if "cluster_rank" in line]
        return max(ranks, default=None)

    def assert_nothing_is_left(self, seconds=5):
        wait_until(lambda: not self.processes(), seconds)
        for pattern in ("host?/tmp/installkit-host-*", "host?/tmp/installkit-0/*"):
            assert not list(self.world.folder.glob(pattern))
        assert not set(Path("/tmp").glob("installkit-ranks-*")) - self.receptions

    def assert_named(self, cause, recipe="horovod", meanwhile=lambda: None):
        """Host 2 is at fault in every test."""
        started, process = time.monotonic(), self.start(recipe, "--no-launcher")
        meanwhile()
        result = finish(process)
        seconds, finding = time.monotonic() - started, result.finding(cause)
        print(f"{seconds:.0f} s: {finding['summary']}")
        failed = [host["name"] for host in result.report["hosts"] if host["status"] == "failed"]
        assert (result.code, failed, result.ids()[0]) == (1, ["host2"], cause), result
        assert finding["summary"].startswith("host2: ")
        assert finding["remedy"]
        assert seconds < 90
        return finding
