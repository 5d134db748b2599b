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
            start = f"hostname host{number} && exec slurmd -D"
            serve("ip", "netns", "exec", cluster.space(number), "unshare", "-u", "sh", "-c", start)

        def slurm(*argv):
            return world.call(*cluster.controller, *argv, timeout=400)

        wait_until(lambda: slurm("sinfo", "-ho", "%D %t").stdout == "2 idle\n")
        slurm.world = world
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


@pytest.mark.parametrize(
    "asking", ["--gpus=4", "--gpus-per-node=2", "--ntasks=4 --gpus-per-task=1", "--gres=gpu:2"]
)
def test_a_node_gets_all_its_gpus_however_the_job_asks(slurm, asking):
    slurm.world.write("gpus.py", "import os; assert os.environ['CUDA_VISIBLE_DEVICES'] == '0,1'")
    step = {"name": "gpus", "run": ["true"], "verify": [{"script": "gpus.py"}]}
    slurm.world.write("gpus.yaml", json.dumps({"steps": [step]}))
    verify = "installkit verify gpus.yaml --slurm --venv env"
    job = slurm("sbatch", "--wait", "-N2", *asking.split(), "-o", "gpus.out", "--wrap", verify)
    output = (slurm.world.folder / "gpus.out").read_text()
    assert (job.returncode, "2 of 2 passed" in output) == (0, True), output
