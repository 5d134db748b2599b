"""The MPI that `mpirun` and `mpicc` lead to, against the packages that use one."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator
from dataclasses import replace

from installkit.engine.doctor.patient import Patient
from installkit.host.resources import find_resources
from installkit.model.findings import Finding, Severity
from installkit.process.run import run
from installkit.toolchain.mpi import MpiNeeds


def _users(patient: Patient) -> dict[str, str]:
    """The family of MPI that each package has loaded."""
    return {
        package: kind
        for package in ("mpi4py", "horovod")
        if (kind := patient.reported(package, "mpi"))
    }


def _is_root() -> bool:
    return os.geteuid() == 0


def one_mpi(patient: Patient) -> Iterator[Finding]:
    launcher = patient.launcher
    for package, kind in _users(patient).items():
        if (
            launcher and launcher.kind and kind != launcher.kind.replace("intel", "mpich")
        ):  # they share an ABI
            evidence = [f"{package} loads {kind}", f"mpirun is {launcher}"]
            finding = patient.finding("mpi-launcher-mismatch", "error", evidence)
            yield replace(finding, package=package)


def wrapper(patient: Patient) -> Iterator[Finding]:
    for mpi in patient.mpis[:1]:
        objection = MpiNeeds(required=True).object_to(mpi)
        if objection and objection.cause in ("mpi-dev-missing", "mpi-launcher-mismatch"):
            severity: Severity = "info" if objection.cause == "mpi-dev-missing" else "warning"
            yield patient.finding(objection.cause, severity, [f"{mpi}: {objection.reason}"])
        elif mpi.cc and not patient.compiler.problem:
            outcome = run([mpi.cc, "--version"], env=patient.env)
            if not outcome.ok:
                yield patient.finding(
                    "mpi-wrapper-compiler-missing",
                    "warning",
                    [f"`{mpi.cc} --version` {outcome.ending}"],
                )
            elif (
                "compiler_compat" in patient.target.link_command
                and mpi.home != patient.target.prefix
            ):
                yield from _conda_linker(patient, str(mpi.cc))


def _conda_linker(patient: Patient, mpicc: str) -> Iterator[Finding]:
    source = patient.context.scratch / "mpi.c"
    source.write_text("#include <mpi.h>\nint main(void) { return MPI_Init(0, 0); }\n")
    flags = [flag for flag in shlex.split(patient.target.link_command)[1:] if flag != "-shared"]
    outcome = run([mpicc, *flags, source, "-o", source.with_suffix("")], env=patient.env)
    if not outcome.ok and "compiler_compat" in outcome.output:
        yield patient.finding(
            "conda-compiler-compat-ld", "info", ["a build of mpi4py by hand would fail to link"]
        )


def open_mpi_limits(patient: Patient) -> Iterator[Finding]:
    launcher, env = patient.launcher, patient.env
    if not launcher or launcher.kind != "openmpi" or not _users(patient):
        return
    if _is_root() and not (
        env.get("OMPI_ALLOW_RUN_AS_ROOT") and env.get("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM")
    ):
        yield patient.finding(
            "mpi-run-as-root", "info", ["you are root: this stops mpirun, though not horovodrun"]
        )
    has_agent = patient.on_path("ssh") or patient.on_path("rsh") or "OMPI_MCA_plm_rsh_agent" in env
    if not has_agent and launcher.version[0] < "5" and "SLURM_JOB_ID" not in env:
        yield patient.finding("mpi-ssh-agent-missing", "warning", ["no ssh or rsh on PATH"])
    gpus, cores = len(patient.host.gpus.devices), find_resources(patient.search.root).cores
    if cores < gpus and "OMPI_MCA_rmaps_base_oversubscribe" not in env:
        yield patient.finding(
            "mpi-not-enough-slots", "warning", [f"{gpus} GPUs, and cores for only {cores} ranks"]
        )


CHECKS = (one_mpi, wrapper, open_mpi_limits)
