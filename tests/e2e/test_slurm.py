"""The manual's example under a real Slurm, with two nodes in network namespaces."""

import contextlib
import json
import os
import re
import shlex
import shutil
import subprocess

import pytest

from tests.support.cluster import NEEDS_NAMESPACES, Cluster
from tests.support.world import COMMAND, ROOT, World, wait_until

pytestmark = [
    pytest.mark.long,
    NEEDS_NAMESPACES,
    pytest.mark.skipif(not shutil.which("slurmctld"), reason="needs slurmctld, slurmd and munge"),
]
SETTINGS = """
    ClusterName=test
    SlurmctldHost={controller}(192.0.2.10)
    SlurmUser=root
    AuthInfo=socket={folder}/munge.socket
    StateSaveLocation={folder}/state
    SlurmdSpoolDir={folder}/spool-%n
    SlurmctldPidFile={folder}/slurmctld.pid
    SlurmdPidFile={folder}/slurmd-%n.pid
    ProctrackType=proctrack/linuxproc
    TaskPlugin=task/none
    SelectType=select/cons_tres
    GresTypes=gpu
    MailProg=/bin/true
    SlurmdParameters=config_overrides
    NodeName=host[1-2] NodeAddr=192.0.2.[11-12] CPUs=4 RealMemory=32000 Gres=gpu:2
    PartitionName=all Nodes=ALL Default=YES
"""


IN_ONE_STEP = """
    import os, torch.distributed
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "0,1"
    steps = [torch.zeros(1), torch.zeros(1)]
    torch.distributed.all_gather(steps, torch.tensor([float(os.environ["SLURM_STEP_ID"])]))
    open("summary.txt", "w").write("shared" if steps[0] == steps[1] else "apart")
"""


@pytest.fixture(scope="module")
def slurm(tmp_path_factory):
    """Run a command on the login node."""
    world = World(tmp_path_factory.mktemp("slurm")).use_registries()
    folder = world.folder
    text = SETTINGS.format(controller=os.uname().nodename, folder=folder)
    world.env["SLURM_CONF"] = str(world.write("slurm.conf", text))
    world.write("gres.conf", "Name=gpu File=/dev/null,/dev/zero\n")  # for Slurm to count
    world.write("cgroup.conf", "CgroupPlugin=cgroup/v1\n")  # which it loads, and never uses
    world.write("bin/installkit", f'#!/bin/sh\nexec {shlex.join(COMMAND)} "$@"\n', executable=True)
    world.env |= {"HOME": str(world.home), "PATH": f"{folder}/bin:{world.env['PATH']}"}
    del world.env["CUDA_VISIBLE_DEVICES"]
    (folder / "munge.key").write_bytes(os.urandom(128))
    with contextlib.ExitStack() as cleanup:
        cluster = Cluster(world, cleanup)

        def serve(*argv):
            daemon = subprocess.Popen(argv, env=world.env)
            cleanup.callback(daemon.wait)
            cleanup.callback(daemon.terminate)

        files = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
        serve("munged", "-F", "--force", f"--socket={folder}/munge.socket", *files)
        wait_until((folder / "munge.socket").exists)
        serve(*cluster.controller, "slurmctld", "-D")
        for number in (1, 2):
            cluster.join(number)
            files = cluster.own_files(number).items()
            mounts = "".join(f"mount --bind {own} {path} && " for path, own in files)
            start = f"{mounts}hostname host{number} && exec slurmd -D"
            serve("ip", "netns", "exec", cluster.space(number), "unshare", "-u", "sh", "-c", start)

        def slurm(*argv):
            return world.call(*cluster.controller, *argv, timeout=400)

        wait_until(lambda: slurm("sinfo", "-ho", "%D %t").stdout == "2 idle\n")
        slurm.world, slurm.cluster = world, cluster
        yield slurm


def test_the_manuals_example(slurm):
    example = re.search(r"(?s)```sh\n(#!/bin/sh\n.*?)```", (ROOT / "docs/cluster.md").read_text())
    slurm.world.run("apply", "deepspeed", "--venv", slurm.world.home / "train")
    slurm.world.write("job.sh", example[1])
    slurm.world.write("train.py", "print('trained')")
    job = slurm("sbatch", "--wait", "--output=job.out", "job.sh")
    output = (slurm.world.folder / "job.out").read_text()
    print(output)
    assert (job.returncode, output.count("trained\n")) == (0, 2), output
    assert "2 ranks took ZeRO" in output


def test_the_manuals_build_on_the_login_node_and_its_job(slurm):
    """No node has a GPU, so the job installs all, and --require-proofs then fails it."""
    login, script = re.findall(r"(?s)```sh\n(.*?)```", (ROOT / "docs/slurm.md").read_text())
    home = {"HOME": str(slurm.world.folder / "login")}
    built = slurm.world.call("sh", "-ec", login, env=home)
    assert built.returncode == 0, built.stdout + built.stderr
    shutil.rmtree(slurm.world.cache)
    slurm.world.write("install.sh", script)
    exported = f"--export=ALL,HOME={home['HOME']}"
    slurm("sbatch", "--wait", exported, "--output=install.out", "install.sh")
    output = (slurm.world.folder / "install.out").read_text()
    print(output)
    changed = re.findall(r"(?m)^changed +(\w+)", output)
    assert changed == ["horovod", "deepspeed", "mpi4py"]
    assert ("compiling" in output, "[proof-deferred]" in output) == (False, True)


@pytest.fixture(scope="module")
def with_torch(slurm):
    slurm.world.run("apply", "parts/torch.yaml", "--venv", "torch")
    return slurm.world.folder / "torch"


@pytest.mark.parametrize(
    "asking", ["--gpus=4", "--gpus-per-node=2", "--ntasks=4 --gpus-per-task=1", "--gres=gpu:2"]
)
def test_the_ranks_share_one_step_with_all_the_gpus_however_the_job_asks(slurm, with_torch, asking):
    slurm.world.write("gpus.py", "import os; assert os.environ['CUDA_VISIBLE_DEVICES'] == '0,1'")
    slurm.world.write("step.py", IN_ONE_STEP)
    proofs = [{"script": "gpus.py"}, {"script": "step.py", "hosts": "yes"}]
    step = {"name": "gpus", "run": ["true"], "verify": proofs}
    slurm.world.write("gpus.yaml", json.dumps({"steps": [step]}))
    verify = f"installkit verify gpus.yaml --slurm --venv {with_torch}"
    job = slurm("sbatch", "--wait", "-N2", *asking.split(), "-o", "gpus.out", "--wrap", verify)
    output = (slurm.world.folder / "gpus.out").read_text()
    assert (job.returncode, "2 of 2 passed" in output) == (0, True), output
    assert "proof ok: step: shared" in output


def test_a_node_that_calls_itself_loopback_is_named(slurm, with_torch):
    slurm.cluster.write_names(2, "127.0.1.1")
    verify = f"installkit verify parts/torch.yaml --slurm --venv {with_torch}"
    job = slurm("sbatch", "--wait", "-N2", "-o", "loopback.out", "--wrap", verify)
    slurm.cluster.write_names(2)
    output = (slurm.world.folder / "loopback.out").read_text()
    assert (job.returncode, "host2: Gloo listens on 127.0.1.1" in output) == (1, True), output
    assert "The ranks do meet on eth0" in output
