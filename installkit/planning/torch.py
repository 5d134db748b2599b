"""Keep the target's torch, or say which to install; and whether builds are for CUDA or the CPU."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

from installkit.core.actions import PipUninstall
from installkit.core.findings import Finding
from installkit.core.records import dataclass
from installkit.core.versions import meets, satisfies
from installkit.diagnose.findings import error, warning
from installkit.environment.snapshot import Snapshot
from installkit.host.gpu import Gpus
from installkit.host.torch import Torch, expected_torch
from installkit.planning.inputs import Services, version_of
from installkit.planning.resolution import RecipeBuild, TorchWheel
from installkit.recipe.scope import Scope
from installkit.recipe.steps import CudaStep, TorchStep
from installkit.toolchain.archs import parse_archs
from installkit.toolchain.driver import driver_findings, driver_needed, driver_runs, unusable_gpu
from installkit.toolchain.torch import (
    TorchNeeds,
    alternatives_to,
    choose_flavour,
    cuda_of,
    flavours,
    has_cuda_major,
    newest_with_cuda,
)


@dataclass(frozen=True)
class WantedTorch:
    version: str | None  # to install; None keeps the installed one
    device: str
    mode: str = ""  # what the recipe says of CUDA: auto, required, no or nothing
    archs: Sequence[str] = ()  # those that the recipe names
    driver: str = ""  # the one that the recipe names
    preferred_cuda: str = ""
    alternatives: Sequence[str] = ()  # release series that will do when no build of `version` suits
    specifier: str = ""  # what the version must meet, where it is ours to choose
    hashes: Sequence[str] = ()  # of the wheels that will do

    def admits(self, version: str) -> bool:
        return meets("torch", version, self.specifier)


def limits_on_torch(
    builds: Sequence[RecipeBuild], scope: Scope, snapshot: Snapshot, services: Services
) -> str:
    """Return what pip's constraints and the builds ask of a torch that is yet to be chosen."""
    if snapshot.torch:
        return ""
    specifiers = [services.allowed_by_pip("torch", snapshot)]
    for build in builds:
        step, scope = build.step, scope.with_variables(build.recipe.vars)
        own = scope.with_values({"package.version": version_of(step, scope, snapshot, services)})
        own = own.with_values({"frameworks.pytorch": "yes"})
        for limit in step.compatibility:
            named = re.fullmatch(r"torch *([<>=!~][^;]*)", own.expand(limit.needs))
            conditions = [*step.when, *limit.when]
            names = {name for condition in conditions for name in condition.names}
            if named and names <= {*own.variables, *own.facts} and own.holds(conditions):
                specifiers.append(named[1])
    return ",".join(filter(None, specifiers))


def wanted_torch(
    step: TorchStep,
    cuda_steps: Sequence[CudaStep],
    scope: Scope,
    snapshot: Snapshot,
    *,
    built_for_gpus: bool,
    needed: bool = True,
    specifier: str = "",
    chosen: TorchWheel | None = None,
    other_cuda: str = "",
) -> WantedTorch:
    """Return the torch that a step asks for, which is the `chosen` one if a resolution has one.

    `needed` is false when every build is for other frameworks alone. `other_cuda` is the CUDA of
    such a framework, if it has one.
    """
    version = _version_to_install(step, scope, snapshot, chosen) if needed else None
    archs = [arch for cuda in cuda_steps for arch in parse_archs(scope.expand(cuda.archs))]
    if chosen and not cuda_steps:  # nothing is compiled, but torch was chosen for these
        archs = parse_archs(scope.variables.get("cuda_archs", ""))
    stated = scope.switch(step.cuda)
    mode = stated or ("required" if any(not cuda.when for cuda in cuda_steps) else "auto")
    kept = None if version else snapshot.torch
    driver = scope.expand(step.driver).removeprefix("auto")
    if mode != "auto":
        on_gpu = mode == "required"
    elif not needed:
        gpus = snapshot.host.gpus
        can_use_gpu = bool(gpus.devices and other_cuda) and driver_runs(gpus.driver, other_cuda)
        on_gpu = bool(archs) or can_use_gpu or (built_for_gpus and bool(other_cuda))
    elif kept and not kept.cuda:
        on_gpu = bool(cuda_steps or stated) and bool(archs or snapshot.host.gpus.present)
    else:
        # A login node must not undo what a GPU node built in the environment that they share.
        on_gpu = bool(archs or driver) or built_for_gpus or snapshot.host.gpus.present
    alternatives = []
    if version and not chosen and scope.expand(step.version) == "auto":
        if on_gpu and other_cuda and not has_cuda_major(version, other_cuda):
            version = newest_with_cuda(other_cuda) or version
        alternatives = alternatives_to(version, scope.expand(step.supported))
    return WantedTorch(
        version=version,
        device="cuda" if on_gpu else "cpu",
        mode=stated,
        archs=archs,
        driver=driver,
        preferred_cuda=scope.expand(step.prefer_cuda).removeprefix("auto") or other_cuda,
        alternatives=alternatives,
        specifier=specifier if alternatives else "",
    )


def _version_to_install(
    step: TorchStep, scope: Scope, snapshot: Snapshot, chosen: TorchWheel | None
) -> str | None:
    asked = chosen.file.version if chosen else scope.expand(step.version)
    installed = snapshot.torch
    if asked == "auto":
        return None if installed else scope.expand(step.default)
    stamps = [found.stamp for found in snapshot.installed.get("torch", ())]
    if not installed or (chosen and chosen.stale in stamps):
        return asked
    # A site's label may be in the metadata alone.
    listed = [found.version for found in snapshot.installed.get("torch", ())[:1]]
    versions = [installed.version, *(one for one in listed if _is_version(one, installed.version))]
    return None if any(_is_version(version, asked) for version in versions) else asked


def _is_version(installed: str, asked: str) -> bool:
    wanted, _, flavour = asked.partition("+")
    have, _, have_flavour = installed.partition("+")
    is_plain_number = wanted.replace(".", "").isdigit()
    same_release = have == wanted or (is_plain_number and satisfies(have, wanted))
    return same_release and flavour in ("", have_flavour)


def with_extra_requirements(
    torch: Torch, decided: Collection[str], incoming: Collection[str]
) -> list[str]:
    """Return torch, and what it needs without saying so.

    A package whose version is `decided` is left out. One that is `incoming` is taken as it comes.
    """
    from installkit.proofs.companions import torch_extra_requirements  # slow to import

    lines = ["torch"]
    for line in torch_extra_requirements(torch.version):
        name = re.split(r"[^\w.-]", line)[0]
        if name not in decided:
            lines.append(name if name in incoming else line)
    return lines


def torch_by_table(wanted: WantedTorch, gpus: Gpus) -> Torch:
    """Return the torch that would be installed, without asking an index."""
    asked, _, flavour = (wanted.version or "").partition("+")
    driver, archs = wanted.driver or gpus.driver, wanted.archs or gpus.archs
    for version in filter(wanted.admits, () if flavour else (asked, *wanted.alternatives)):
        needs = TorchNeeds(version, wanted.device == "cuda", driver, archs)
        if best := choose_flavour(flavours(version)[1], needs).best:
            return expected_torch(f"{version}+{best}", cuda_of(best))
    flavour = flavour or flavours(asked)[0]
    return expected_torch(f"{asked}+{flavour}", cuda_of(flavour))


def rocm_findings(torch: Torch | None) -> list[Finding]:
    if not torch or not torch.hip:
        return []
    return [error("torch-rocm", f"{torch} is a build for ROCm {torch.hip}, which is not supported")]


def torch_findings(torch: Torch, wanted: WantedTorch, limits: str, gpus: Gpus) -> list[Finding]:
    findings = []
    if not satisfies(torch.version, limits):
        summary = f"The recipe needs torch {limits}, and this is {torch.version}"
        findings.append(error("torch-unsupported", summary))
    if wanted.device == "cuda":
        findings += _gpu_findings(torch, wanted, gpus)
    elif torch.cuda and wanted.mode == "auto":
        summary = f"There is no GPU here, so this is for the CPU although {torch} has CUDA"
        findings.append(warning("building-for-cpu", summary))
    return findings


def _gpu_findings(torch: Torch, wanted: WantedTorch, gpus: Gpus) -> list[Finding]:
    findings = [unusable_gpu(gpus.problem)] if gpus.problem else []
    if not torch.cuda:
        remedy = (
            "Replace it by a CUDA build: remove it and apply again, or name one with "
            "--set torch=VERSION+cu130."
        )
        if wanted.mode != "required":
            remedy += " To stay on the CPU, use --set with_cuda=no."
        summary, removal = f"{torch} has no CUDA support", PipUninstall(("torch",))
        findings.append(error("torch-cpu-only", summary, remedy=remedy, actions=[removal]))
    elif wanted.driver and not wanted.version:
        findings += driver_findings(wanted.driver, torch.cuda)
    elif not gpus.present and not wanted.driver:
        findings.append(driver_needed(torch.cuda, is_chosen=bool(wanted.version)))
    return findings
