import os
import shutil

import pytest

from tests.support.remedies import assert_found_and_cured

needs_open_mpi = pytest.mark.skipif(
    not shutil.which("ompi_info"), reason="needs the host's Open MPI"
)
AS_ROOT = {"OMPI_ALLOW_RUN_AS_ROOT": 1, "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": 1}


def summary(result):
    return result.step("mpi4py")["proofs"][0]["reason"]


@needs_open_mpi
def test_with_the_hosts_mpi(bare):
    assert summary(bare.run("apply", "mpi4py")).startswith("2 ranks summed over Open MPI")
    assert not (bare.prefix / "bin/mpicc").exists()
    assert not bare.run("apply", "mpi4py").changed


@pytest.mark.parametrize(("provider", "name"), [("mpich", "MPICH"), ("openmpi", "Open MPI 5")])
def test_with_none(bare, provider, name):
    bare.env["PATH"] = bare.path_without("mpi", "orte")
    assert name in summary(bare.run("apply", "mpi4py", f"--set=provide_mpi={provider}"))
    assert not bare.run("apply", "mpi4py").changed


@pytest.mark.provokes("mpi-dev-missing")
def test_with_none_and_none_to_be_fetched(bare):
    bare.env["PATH"] = bare.path_without("mpi", "orte")
    assert bare.run("apply", "mpi4py", "--set=provide_mpi=no", code=3).ids() == ["mpi-dev-missing"]


@pytest.fixture
def applied(bare):
    bare.run("apply", "mpi4py")
    return bare


@needs_open_mpi
@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
@pytest.mark.skipif(not shutil.which("ssh"), reason="Open MPI's mpirun needs ssh")
@pytest.mark.provokes("mpi-run-as-root")
def test_open_mpi_refuses_root(applied):
    assert_found_and_cured(applied, "mpi-run-as-root", then="mpirun -n 1 true")


@needs_open_mpi
@pytest.mark.provokes("mpi-ssh-agent-missing")
def test_open_mpi_wants_ssh(applied):
    env = {"PATH": applied.path_without("ssh", "rsh"), **AS_ROOT}
    assert_found_and_cured(applied, "mpi-ssh-agent-missing", env=env, then="mpirun -n 1 true")


@needs_open_mpi
@pytest.mark.provokes("mpi-wrapper-compiler-missing")
def test_the_wrapper_names_condas_compiler(bare):
    env = {"OMPI_CC": "x86_64-conda-linux-gnu-cc"}
    assert_found_and_cured(bare, "mpi-wrapper-compiler-missing", env=env, then="mpicc --version")


@pytest.fixture
def mismatched(bare):
    bare.pip("install", "-q", "mpi4py==4.1.2", "mpich")
    for launcher in bare.prefix.glob("bin/mpi[re]*"):
        launcher.unlink()
    return bare


@needs_open_mpi
@pytest.mark.provokes("mpi-launcher-mismatch")
def test_mpichs_library_under_open_mpis_launcher(mismatched):
    assert mismatched.run("doctor", code=3).ids() == ["mpi-launcher-mismatch"]


@needs_open_mpi
@pytest.mark.long
def test_a_build_from_source_cures_that(mismatched):
    assert_found_and_cured(mismatched, "mpi-launcher-mismatch")
