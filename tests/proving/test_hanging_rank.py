"""The retry without peer-to-peer copies. The ranks really hang; no NCCL or GPU is involved."""

import os

from installkit.target import activation
from tests.support.world import processes_marked

PROOF = "{script: proof.py, ranks: 2, gpu: yes, timeout: 2, env: {LOGNAME: '%s'}}"
HANG = "import os, time\nif not os.environ.get('%s'): time.sleep(600)"


def recorded(installed):
    return activation.host_env(installed.target).get(os.uname().nodename, {})


def test_a_hang_that_the_setting_cures_is_recorded_with_a_warning(installed, gpu, tmp_path):
    verdict = installed.prove(PROOF % tmp_path, HANG % "NCCL_P2P_DISABLE", saves_host_env=True)
    (warning,) = installed.notes
    assert (verdict.results[0].status, warning.id) == ("ok", "nccl-p2p-hang")
    assert "IOMMU" in warning.remedy
    assert recorded(installed) == {"NCCL_P2P_DISABLE": "1"}
    assert not processes_marked(f"LOGNAME={tmp_path}")
    assert "NCCL_P2P_DISABLE" not in os.environ


def test_a_hang_that_it_does_not_cure_fails(installed, gpu, tmp_path):
    verdict = installed.prove(PROOF % tmp_path, HANG % "NEVER_SET", saves_host_env=True)
    assert (verdict.results[0].reason, recorded(installed)) == ("it timed out", {})
