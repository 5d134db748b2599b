"""The manual's Dockerfile, carried out in a bare Debian root. No container engine takes part."""

import re
import subprocess
import sys

import pytest

from tests.support.debian import NEEDS_DEBOOTSTRAP, build
from tests.support.world import ROOT

pytestmark = [pytest.mark.long, NEEDS_DEBOOTSTRAP]
JOB = (
    "import horovod.torch as hvd, torch; hvd.init(); "
    "print('sum', int(hvd.allreduce(torch.ones(1), op=hvd.Sum)), 'nccl', bool(hvd.nccl_built()))"
)


def test_the_manuals_dockerfile(tmp_path):
    subprocess.run([sys.executable, "tools/distribute.py", "zipapp"], cwd=ROOT, check=True)
    dockerfile = re.search(r"(?s)```dockerfile\n(.*?)```", (ROOT / "docs/docker.md").read_text())
    image = build(dockerfile[1], ROOT, tmp_path)
    assert image.run("sh", "-c", "id -un; command -v cc gcc g++ nvcc").stdout == "train\n"

    job = ["horovodrun", "-np", "2", "python", "-c", JOB]
    stopped = image.run(*image.entry_point, *job)  # it has no GPU
    assert ("[proof-deferred]" in stopped.stdout, "sum 2" in stopped.stdout) == (True, False)

    lenient = [word.replace(" --require-proofs", "") for word in image.entry_point]
    trained = image.run(*lenient, *job)
    assert (trained.returncode, trained.stdout.count("sum 2 nccl True")) == (0, 2), trained.stdout
