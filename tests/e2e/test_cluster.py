"""`verify --hostfile` on three hosts with real sshd, DeepSpeed and Horovod, and their faults."""

import contextlib
import os
import signal
import subprocess
import time

import pytest

from tests.support.cluster import NEEDS_NAMESPACES, Cluster
from tests.support.world import COMMAND, World, finish, processes_marked, wait_until

pytestmark = [pytest.mark.long, NEEDS_NAMESPACES]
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


@pytest.fixture(scope="module")
def proven(tmp_path_factory):
    world = World(tmp_path_factory.mktemp("proven")).use_registries()
    world.run("apply", "parts/torch.yaml")
    world.run("install", "deepspeed", "horovod")
    return world.prefix


class Hosts(Cluster):
    """Each has its own copy of the environment, at one path, and none has installkit."""

    def __init__(self, world, cleanup, prefix):
        super().__init__(world, cleanup, ("eth0", "ib0"))
        self.prefix = prefix
        for number in (1, 2, 3):
            subprocess.run(["cp", "-al", prefix, world.folder / f"env{number}"], check=True)
            self.add_host(number, {prefix: world.folder / f"env{number}"})
        world.write("hostfile", "host1 slots=1\nhost2:1\nhost3\n")
        named = "".join(f"Host host{n}\nHostName {self.address(n)}\n" for n in (1, 2, 3))
        rest = f"IdentityFile {self.key}\nUserKnownHostsFile {world.folder}/known\n"
        world.write("ssh_config", f"{named}Host *\n{rest}StrictHostKeyChecking accept-new\n")

    def site(self, number):
        return next(self.world.folder.glob(f"env{number}/lib/python3*/site-packages"))

    def in_all_gather(self, number, code):
        (self.site(number) / "sitecustomize.py").write_text(IN_ALL_GATHER.format(code))

    def start(self, recipe="horovod"):
        options = ["--hostfile", "hostfile", "--ssh", "ssh -F ssh_config", "--venv", self.prefix]
        argv = [*self.controller, *COMMAND, *self.world.arguments("verify", recipe, *options)]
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

    def assert_named(self, cause, recipe="horovod", meanwhile=lambda: None):
        """Host 2 is at fault in every test."""
        started, process = time.monotonic(), self.start(recipe)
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


@pytest.fixture
def hosts(world, proven):
    with contextlib.ExitStack() as cleanup:
        hosts = Hosts(world, cleanup, proven)
        yield hosts
        hosts.assert_nothing_is_left(30)


@pytest.mark.parametrize("recipe", ["horovod", "deepspeed"])
def test_three_hosts_pass(hosts, recipe):
    result = finish(hosts.start(recipe))
    assert (result.code, result.report["proven"]) == (0, True), result
    assert result.proofs("together") == {"collectives": "ok", recipe: "ok"}
    assert result.report["facts"]["interface"][1] == "host2: ib0 (198.51.100.12)"
    hosts.assert_nothing_is_left()


def test_a_host_that_is_down(hosts):
    hosts.unplug(2, "eth0")
    assert "it is down" in hosts.assert_named("host-unreachable")["summary"]


def test_a_host_that_asks_for_a_password(hosts):
    (hosts.world.folder / "host2/authorized_keys").unlink()
    assert "password" in hosts.assert_named("host-refuses-key")["evidence"][-1]


def test_a_host_with_another_torch(hosts):
    other = World(hosts.world.folder / "other", hosts.world.folder / "env2").use_registries()
    other.pip("install", "-q", "--no-deps", "--no-compile", "torch==2.14.1")
    assert "torch is 2.14.1" in hosts.assert_named("host-differs")["summary"]


def test_a_host_with_a_damaged_op(hosts):
    op = next(hosts.site(2).glob("deepspeed/ops/adam/cpu_adam*.so"))
    start = op.read_bytes()[:5000]
    op.unlink()  # it is a hard link
    op.write_bytes(start)
    assert op.name in str(hosts.assert_named("install-damaged", "deepspeed"))


def test_a_dead_interface_is_named_and_one_that_works_is_offered(hosts):
    hosts.unplug(2, "ib0")
    finding = hosts.assert_named("interface-dead")
    assert ("ib0" in finding["summary"], "on eth0" in finding["remedy"]) == (True, True)
    as_host3 = ["unshare", "--uts", "sh", "-c", 'hostname host3 && exec "$@"', "-"]
    shown = hosts.world.cli("env", "--venv", hosts.world.folder / "env3", under=as_host3)
    assert "GLOO_SOCKET_IFNAME=eth0" in shown.out
    again = finish(hosts.start())
    assert (again.code, again.ids("warning")) == (0, ["interface-recorded"]), again


def test_a_rank_that_hangs(hosts):
    hosts.in_all_gather(2, "time.sleep(1000)")
    assert "hangs in all-gather" in hosts.assert_named("rank-hangs")["summary"]


def test_a_rank_that_is_stopped(hosts):
    def stop():
        os.kill(wait_until(lambda: hosts.rank_of(2), 80), signal.SIGSTOP)

    hosts.assert_named("rank-hangs", meanwhile=stop)


@pytest.mark.parametrize("code", ["os.abort()", "real(parts, own); parts[0][7] += 1"])
def test_a_rank_that_dies_or_gets_a_wrong_value(hosts, code):
    hosts.in_all_gather(2, code)
    assert "all-gather" in hosts.assert_named("rank-failed")["summary"]


def test_a_connection_that_drops_leaves_nothing_running(hosts):
    def drop():
        wait_until(lambda: hosts.rank_of(2), 80)
        hosts.unplug(2, "eth0")

    hosts.in_all_gather(1, "time.sleep(1000)")
    hosts.assert_named("host-unreachable", meanwhile=drop)
    hosts.assert_nothing_is_left(30)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_check_leaves_nothing_running(hosts, ending):
    hosts.in_all_gather(2, "time.sleep(1000)")
    process = hosts.start()
    wait_until(lambda: all(map(hosts.rank_of, (1, 2, 3))), 80)
    process.send_signal(ending)
    assert finish(process).code == (130 if ending == signal.SIGINT else -ending)
    hosts.assert_nothing_is_left(10)
