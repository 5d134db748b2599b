"""From the network that each host's ranks chose to the host at fault, on made-up hosts."""

import runpy

import pytest

from installkit.cluster.hosts import Remote, read_hostfile
from installkit.cluster.network import Network
from installkit.cluster.starters import why_no_launcher
from installkit.host.fabric import find_adapters
from installkit.proofs.launching import script
from tests.support.hosts import MadeUpHost


def network(dead=(), conf=("", "")):
    """Three hosts. No call gets through to or from a host on an interface that is `dead` there."""
    facts = {
        name: {
            "interfaces": {
                "lo": {"address": "127.0.0.1", "has_link": True},
                "eth0": {"address": f"192.0.2.{number}", "has_link": True},
                "ib0": {"address": f"198.51.100.{number}", "has_link": True},
            },
            "recorded": {},
            "nccl_conf": conf if name == "b" else ("", ""),
        }
        for number, name in enumerate("abc", 1)
    }
    calls = [(a, b, one) for a in facts for b in facts for one in ("eth0", "ib0") if a != b]
    return Network(facts, [(a, b, one) for a, b, one in calls if {(a, one), (b, one)} & {*dead}])


def choices(library, prefix, **of_b):
    told = {
        name: {"library": library, "setting": "", "addresses": [f"{prefix}.{number}"]}
        for number, name in enumerate("abc", 1)
    }
    return {**told, "b": {**told["b"], **of_b}}


def test_a_dead_interface_that_no_rank_took_is_no_fault():
    assert network([("b", "ib0")]).faults_of(choices("NCCL", "192.0.2"), "") == {}


def test_a_dead_interface_that_the_ranks_took_is_laid_at_its_host():
    faults = network([("b", "ib0")]).faults_of(choices("NCCL", "198.51.100"), "")
    expected = "its interface ib0 (198.51.100.2) does not lead to the other hosts; NCCL chose it"
    assert faults == {"b": expected}


@pytest.mark.parametrize(
    ("library", "of_b", "conf", "words"),
    [
        ("Gloo", {"addresses": ["127.0.1.1"]}, ("", ""), "Gloo listens on 127.0.1.1"),
        ("Gloo", {"addresses": [], "setting": "eth"}, ("", ""), "=eth (from .env or its login"),
        (
            "NCCL",
            {"addresses": []},
            ("bond", "/etc/nccl.conf"),
            "=bond (from /etc/nccl.conf) names",
        ),
    ],
)
def test_the_setting_at_fault_is_named_with_its_origin(library, of_b, conf, words):
    faults = network(conf=conf).faults_of(choices(library, "192.0.2", **of_b), ".env")
    assert list(faults) == ["b"]
    assert words in faults["b"]


def test_the_interface_to_offer_is_the_stated_one_or_else_the_fastest_that_works():
    hosts = [Remote("a", address="192.0.2.1"), Remote("b"), Remote("c")]
    assert network().working(hosts) == {"a": "eth0", "b": "ib0", "c": "ib0"}
    assert set(network([("b", "ib0")]).working(hosts).values()) == {"eth0"}


def test_only_a_host_that_no_interface_joins_is_cut_off():
    assert network([("b", "ib0")]).cut_off() == {}
    assert list(network([("b", "ib0"), ("b", "eth0")]).cut_off()) == ["b"]


@pytest.mark.parametrize(
    ("text", "ssh", "reason"),
    [
        ("a\nb", "ssh -p 2222", ""),
        ("a", "ssh", "two machines"),
        ("a port=1\nb port=2", "ssh", "different ssh ports"),
    ],
)
def test_a_launcher_is_tried_where_one_could_work(tmp_path, text, ssh, reason):
    (tmp_path / "hosts").write_text(text)
    hosts = read_hostfile(tmp_path / "hosts", ssh)
    found = why_no_launcher(hosts, {host.name: {"machine": host.name} for host in hosts})
    assert reason in found if reason else (found, hosts[1].port) == ("", 2222)


def test_efa_is_told_from_infiniband(tmp_path):
    host = MadeUpHost(tmp_path)
    for name, driver in (("mlx5_0", "mlx5_core"), ("rdmap16s27", "efa")):
        port = host.file(f"sys/class/infiniband/{name}/ports/1/state", "4: ACTIVE")
        (port.parents[2] / "device").mkdir()
        (port.parents[2] / "device/driver").symlink_to(f"../../../bus/pci/drivers/{driver}")
    found = {one.name: (one.fabric, one.is_up) for one in find_adapters(host.search)}
    assert found == {"mlx5_0": ("InfiniBand", True), "rdmap16s27": ("EFA", True)}


@pytest.mark.parametrize("bootstrap", ["Bootstrap: Using eth0:", "Bootstrap : Using [0]eth0:"])
def test_a_dead_second_interface_that_nccl_also_sends_on_is_named(tmp_path, monkeypatch, bootstrap):
    (tmp_path / "log").write_text(
        f"b:7:7 [0] NCCL INFO {bootstrap}192.0.2.2<0>\n"
        "b:7:9 [0] NCCL INFO NET/Socket : Using [0]eth0:192.0.2.2<0> [1]ib0:198.51.100.2<0>\n"
    )
    monkeypatch.setenv("PROOF_DEVICE", "cuda")
    monkeypatch.setenv("NCCL_DEBUG_FILE", str(tmp_path / "log"))
    addresses = runpy.run_path(str(script("cluster_rank")))["nccl_addresses"]()
    assert addresses == ["192.0.2.2", "198.51.100.2"]
    faults = network([("b", "ib0")]).faults_of(choices("NCCL", "192.0.2", addresses=addresses), "")
    assert list(faults) == ["b"]
