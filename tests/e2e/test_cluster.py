"""`verify --hostfile` on three hosts with real sshd, DeepSpeed and Horovod, and their faults."""

import os
import signal

import pytest

from tests.support.cluster import NEEDS_NAMESPACES, NEEDS_PDSH
from tests.support.world import World, finish, wait_until

pytestmark = [pytest.mark.long, NEEDS_NAMESPACES]


@NEEDS_PDSH
@pytest.mark.parametrize(
    ("recipe", "launcher", "interface"),
    [
        ("horovod", "horovodrun", "ib0 (198.51.100.12)"),  # horovodrun tries the interfaces
        ("deepspeed", "deepspeed-launcher", "eth0 (192.0.2.12)"),  # Gloo goes by the host's name
    ],
)
def test_three_hosts_pass(hosts, recipe, launcher, interface):
    result = finish(hosts.start(recipe))
    assert (result.code, result.report["proven"]) == (0, True), result
    assert result.proofs("launcher") == {launcher: "ok"}
    assert result.proofs("together") == {"collectives": "ok", recipe: "ok"}
    assert result.report["facts"]["interface"][1] == f"host2: {interface}"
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
    for number in (1, 2, 3):
        hosts.write_names(number, hosts.address(number, "ib0"))
    hosts.unplug(2, "ib0")
    finding = hosts.assert_named("interface-dead", "parts/torch.yaml")
    assert ("ib0" in finding["summary"], "on eth0" in finding["remedy"]) == (True, True)
    as_host3 = ["unshare", "--uts", "sh", "-c", 'hostname host3 && exec "$@"', "-"]
    shown = hosts.world.cli("env", "--venv", hosts.world.folder / "env3", under=as_host3)
    assert "GLOO_SOCKET_IFNAME=eth0" in shown.out
    again = finish(hosts.start("parts/torch.yaml"))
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
    process = hosts.start()  # so the ranks are horovodrun's
    wait_until(lambda: all(map(hosts.rank_of, (1, 2, 3))), 80)
    process.send_signal(ending)
    assert finish(process).code == (130 if ending == signal.SIGINT else -ending)
    hosts.assert_nothing_is_left(10)
