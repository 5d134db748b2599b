"""The check's verdict on two hosts, beside that of a job which the real launcher starts there."""

import shlex

import pytest

from tests.support.cluster import NEEDS_NAMESPACES, NEEDS_PDSH, ip
from tests.support.world import finish

pytestmark = [pytest.mark.long, NEEDS_NAMESPACES, NEEDS_PDSH]
JOBS = {
    "deepspeed": (
        "deepspeed --hostfile slots job.py",
        """
        import datetime, deepspeed, torch
        deepspeed.init_distributed(timeout=datetime.timedelta(seconds=20))
        total = torch.ones(1)
        torch.distributed.all_reduce(total)
        print("the sum is", int(total))
        """,
    ),
    "horovod": (
        "horovodrun -np 2 --hostfile slots python job.py",
        """
        import horovod.torch as hvd, torch
        hvd.init()
        print("the sum is", int(hvd.allreduce(torch.ones(1), op=hvd.Sum)))
        """,
    ),
}


@pytest.fixture
def host_count():
    return 2


def job_trains(hosts, recipe):
    command, script = JOBS[recipe]
    hosts.world.write("slots", "host1 slots=1\nhost2 slots=1\n")
    hosts.world.write("job.py", script)
    there = f"cd {shlex.quote(str(hosts.world.folder))} && . {hosts.prefix}/bin/activate"
    ssh = [*hosts.controller, "ssh", "-F", "ssh_config", "host1"]
    job = hosts.world.call(*ssh, f"{there} && timeout 60 {command}")
    print(job.stdout[-1500:], job.stderr[-1500:])
    return job.returncode == 0 and job.stdout.count("the sum is 2") == 2


def check(hosts, recipe, *, trains):
    """Return the check's result, once it is seen to agree with the job."""
    result = finish(hosts.start(recipe))
    print(*(f"{one['summary']}: {one['remedy']}" for one in result.report["findings"]), sep="\n")
    assert (job_trains(hosts, recipe), result.code) == (trains, 0 if trains else 1), result
    return result


def test_a_name_that_resolves_to_loopback_stops_deepspeed_until_the_remedy_is_run(hosts):
    hosts.write_names(2, "127.0.1.1")
    finding = check(hosts, "deepspeed", trains=False).finding("interface-dead")
    assert finding["summary"].startswith("host2: Gloo listens on 127.0.1.1")
    assert hosts.world.call("sh", "-c", finding["commands"][0]).returncode == 0
    check(hosts, "deepspeed", trains=True)


def test_that_name_does_not_stop_horovodrun(hosts):
    hosts.write_names(2, "127.0.1.1")
    check(hosts, "horovod", trains=True)


@pytest.mark.parametrize(("interface", "words"), [("eth9", "names none"), ("ib0", "does not lead")])
def test_a_wrong_interface_in_deepspeed_env(hosts, interface, words):
    hosts.unplug(2, "ib0")
    hosts.world.write(".deepspeed_env", f"GLOO_SOCKET_IFNAME={interface}\n")
    summary = check(hosts, "deepspeed", trains=False).finding("interface-dead")["summary"]
    assert (words in summary, ".deepspeed_env" in summary) == (True, True)


def test_a_wrong_interface_in_nccl_conf_only_warns_where_the_job_has_no_gpu(hosts):
    hosts.world.write("host2/.nccl.conf", "NCCL_SOCKET_IFNAME=eth9\n")
    finding = check(hosts, "deepspeed", trains=True).finding("nccl-wrong-interface")
    assert (finding["severity"], "host2/.nccl.conf" in finding["summary"]) == ("warning", True)


@pytest.mark.parametrize("recipe", JOBS)
def test_a_head_that_cannot_ssh_to_a_worker(hosts, recipe):
    key = hosts.key.with_suffix(".pub").read_text()
    hosts.world.write("host2/authorized_keys", f'from="{hosts.address(0)}" {key}')
    finding = check(hosts, recipe, trains=False).finding("launcher-ssh-fails")
    assert finding["summary"].startswith("host2: host1 cannot ssh to it")
    assert finish(hosts.start(recipe, "--no-launcher")).code == 0


def test_an_interface_whose_first_address_leads_nowhere(hosts):
    for change in ("flush", "add 203.0.113.9/24", f"add {hosts.address(2)}/24"):
        ip(f"-n {hosts.space(2)} address {change} dev eth0")
    hosts.unplug(2, "ib0")
    result = check(hosts, "deepspeed", trains=True)
    assert result.report["facts"]["interface"][1] == "host2: eth0 (192.0.2.12)"


def test_a_worker_on_which_mpi_cannot_start(hosts):
    hosts.world.write("hostfile", "host1:1\nhost2:1\n")
    sshd = (hosts.world.folder / "host2/sshd.pid").read_text().strip()
    hosts.world.call("nsenter", "-t", sshd, "-m", "mount", "--bind", "/dev/null", "/usr/bin/orted")
    result = check(hosts, "horovod", trains=False)
    assert "orted: Permission denied" in str(result.finding("launcher-fails")["evidence"])
    assert result.finding("hostfile-not-for-launchers")["evidence"] == ["host1:1", "host2:1"]
