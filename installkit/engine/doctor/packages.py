"""The installed packages: whether they load, and whether they fit this host and each other."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from installkit.diagnose.failures import diagnose_failure
from installkit.engine.doctor.patient import Patient
from installkit.host.tools import inspect_tool
from installkit.model.findings import ANY_PACKAGE, Finding
from installkit.model.versions import release
from installkit.model.wording import abbreviate
from installkit.process.run import Outcome
from installkit.target import recovery
from installkit.target.receipts import receipt_path
from installkit.toolchain.archs import parse_archs, runs_on
from installkit.toolchain.cpu import LEVELS


def _explained(patient: Patient, summary: str, outcome: Outcome, package: str) -> Finding:
    """The catalogue reads a failed import as it reads any log."""
    root = diagnose_failure(summary, outcome, f"{package}-broken")[0]
    if root.summary == summary:
        return replace(root, commands=_repair(package, "--force"), package=package)
    evidence = [summary, *(re.sub(r"^line \d+: ", "", line) for line in root.evidence[:1])]
    return _about(package, replace(root, evidence=evidence))


def _repair(package: str, *flags: str) -> list[str]:
    """Return the command that applies the package's recipe. It is dropped if there is none."""
    return [" ".join(["installkit apply", package, *flags])]


def _about(package: str, finding: Finding) -> Finding:
    """Name the package in a finding whose cause can befall any."""
    return replace(finding, package=package) if finding.package == ANY_PACKAGE else finding


def imports(patient: Patient) -> Iterator[Finding]:
    for package, probe in patient.probes.items():
        if not probe.outcome.ok:
            yield _explained(
                patient,
                f"{package} {patient.version(package)} does not work",
                probe.outcome,
                package,
            )
            if package == "torch":
                return  # the rest would fail with it


def extension_builder(patient: Patient) -> Iterator[Finding]:
    if error := patient.reported("torch", "builder_error"):
        found = _explained(patient, "torch cannot build an extension", Outcome(1, error), "torch")
        yield replace(
            found, severity="warning" if found.id != "torch-broken" else patient.build_severity
        )


def horovod(patient: Patient) -> Iterator[Finding]:
    extensions = patient.reported("horovod", "extensions")
    if extensions is not None and (not extensions or (patient.torch and "torch" not in extensions)):
        evidence = [f"its extensions: {', '.join(extensions) or 'none'}"]
        yield patient.finding(
            "horovod-built-without-framework", "warning" if extensions else "error", evidence
        )
    elif patient.reported("horovod", "controllers") == []:
        yield patient.finding(
            "horovod-no-controller", "error", ["its extension has neither Gloo nor MPI"]
        )


def deepspeed(patient: Patient) -> Iterator[Finding]:
    ops = patient.reported("deepspeed", "ops")
    if ops is None:
        return
    for op, error in ops.items():
        if error:
            yield _explained(
                patient, f"DeepSpeed's prebuilt {op} does not load", Outcome(1, error), "deepspeed"
            )
    asked = [
        f"{name}=1"
        for name, value in patient.env.items()
        if name.startswith("DS_BUILD_") and value == "1"
    ]
    if asked and not ops:
        yield patient.finding("ops-silently-not-prebuilt", "warning", [*asked, "no op is prebuilt"])
    elif not ops:
        remedy = "Each is compiled in the middle of the first launch that needs it. An apply prebuilds them."
        yield Finding(
            "ops-not-prebuilt",
            "info",
            "DeepSpeed has no prebuilt op",
            (),
            remedy,
            ["installkit apply deepspeed"],
        )


def _removed(patient: Patient, package: str) -> Finding:
    """Only a warning, as the user may have meant it."""
    return Finding(
        "install-removed",
        "warning",
        "A package that installkit installed is gone",
        evidence=[f"{package}, whose receipt is {receipt_path(patient.target, package)}"],
        remedy="An apply installs it again. If you removed it on purpose, delete its receipt.",
        commands=_repair(package),
        package=package,
    )


def receipts(patient: Patient) -> Iterator[Finding]:
    if recovery.interrupted(patient.target):
        yield Finding(
            "apply-interrupted",
            "warning",
            "An apply is under way or was killed",
            (),
            "Apply again.",
        )
    host = patient.host
    for package, receipt in patient.context.receipts.items():
        if not patient.version(package):
            yield _removed(patient, package)
            continue
        if damage := receipt.damage(patient.target):
            yield Finding(
                "install-damaged",
                "error",
                abbreviate(damage, 3, "; "),
                evidence=[f"{package} {receipt.version} is not as it was installed"],
                remedy=f"An apply repairs {package}.",
                commands=_repair(package),
                package=package,
            )
        built_for = receipt.inputs.get("torch", "")
        if built_for and patient.torch and built_for != patient.torch.version:
            evidence = [
                f"{package} was built for torch {built_for}, and this is {patient.torch.version}"
            ]
            finding = patient.finding("extension-built-for-other-torch", "error", evidence)
            yield _about(package, finding)
        if (level := int(receipt.facts.get("cpu.level", 0))) > host.cpu.level:
            evidence = [f"{package} was built for {LEVELS[level - 1]}"]
            yield _about(package, patient.finding("cpu-illegal-instruction", "error", evidence))
        archs = parse_archs(receipt.facts.get("cuda.archs", ""))
        if archs and (left_out := [gpu for gpu in host.gpus.archs if not runs_on(archs, gpu)]):
            evidence = [
                f"{package} was built for {', '.join(archs)}, and this host has {', '.join(left_out)}"
            ]
            yield _about(package, patient.finding("no-kernel-image", "error", evidence))


def horovod_by_hand(patient: Patient) -> Iterator[Finding]:
    """Why `pip install horovod` fails here, for someone who has not got a working one."""
    wanted = patient.will_build("horovod") or patient.version("horovod")
    if not wanted or patient.reported("horovod", "controllers"):
        return
    aside = "This stops a build by hand; the recipes deal with it."
    cmake = patient.on_path("cmake")
    version = inspect_tool(cmake, patient.search).version if cmake else ""
    if release(version) >= (4,) and "CMAKE_POLICY_VERSION_MINIMUM" not in patient.env:
        yield patient.finding("cmake4-old-minimum", "info", [f"CMake {version} ({cmake})", aside])
    if patient.torch and patient.torch.cxx_standard > 14:
        yield patient.finding(
            "horovod-cxx17",
            "info",
            [f"{patient.torch} needs C++{patient.torch.cxx_standard}", aside],
        )
    if patient.compiler.family == "gcc" and release(patient.compiler.version) >= (13,):
        yield patient.finding("horovod-missing-includes", "info", [str(patient.compiler), aside])
    if release(patient.version("pip")) >= (25, 3):
        yield patient.finding(
            "build-isolation-hides-torch", "info", [f"pip {patient.version('pip')}", aside]
        )


CHECKS = (extension_builder, horovod, deepspeed, receipts, horovod_by_hand)
