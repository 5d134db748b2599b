"""The retry without peer-to-peer copies. A stand-in launcher really hangs; no NCCL or GPU is involved."""

import os

import pytest

from installkit import StepError, apply
from installkit.steps.verify import prover
from installkit.steps.verify.proof import Proof
from tests.support.world import processes_marked


@pytest.fixture
def ranks(inside, toy, monkeypatch):
    def use(script):
        proof = Proof(
            "nccl",
            ["sh", "-c", script],
            lambda *_: None,
            uses_nccl=True,
            env={"LOGNAME": str(inside.folder)},
        )
        monkeypatch.setitem(prover.KINDS, "allreduce", lambda *_: [proof])

    toy.recipe.write_text(toy.recipe.read_text() + "      - {allreduce: {}, timeout: 1}\n")
    return use


def test_a_hang_that_the_setting_cures_is_recorded_with_a_warning(inside, toy, ranks):
    ranks('test "$NCCL_P2P_DISABLE" = 1 || setsid sleep 600 & wait')
    report = apply(toy.recipe, python=inside.python)
    (warning,) = [finding for finding in report.findings if finding.id == "nccl-p2p-hang"]
    assert (report.proven, "IOMMU" in warning.remedy, "slower" in warning.remedy) == (
        True,
        True,
        True,
    )
    assert inside.run("env").report["env"]["NCCL_P2P_DISABLE"] == "1"
    assert not processes_marked(f"LOGNAME={inside.folder}")
    assert "NCCL_P2P_DISABLE" not in os.environ


def test_a_hang_that_it_does_not_cure_fails(inside, toy, ranks):
    ranks("sleep 600")
    with pytest.raises(StepError, match="timed out"):
        apply(toy.recipe, python=inside.python)
    assert "NCCL_P2P_DISABLE" not in inside.run("env").report["env"]
