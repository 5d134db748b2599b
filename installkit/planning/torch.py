"""Keep the target's torch, or say which to install; and whether builds are for CUDA or the CPU."""

from __future__ import annotations

from collections.abc import Sequence

from installkit.diagnose.findings import error, warning
from installkit.host.gpu import Gpus
from installkit.host.torch import Torch, expected_torch
from installkit.model.actions import PipUninstall
from installkit.model.findings import Finding
from installkit.model.records import dataclass
from installkit.model.versions import release, satisfies
from installkit.recipe.scope import Scope
from installkit.recipe.steps import CudaStep, TorchStep
from installkit.target.distributions import Installed
from installkit.target.snapshot import Snapshot
from installkit.toolchain.archs import parse_archs
from installkit.toolchain.driver import driver_findings, unusable_gpu
from installkit.toolchain.torch import TorchNeeds, choose_flavour, cuda_of, flavours


@dataclass(frozen=True)
class WantedTorch:
    version: str | None  # to install; None keeps the installed one
    device: str
    mode: str = ""  # what the recipe says of CUDA: auto, required, no or nothing
    archs: Sequence[str] = ()  # those that the recipe names


def wanted_torch(
    step: TorchStep,
    cuda_steps: Sequence[CudaStep],
    scope: Scope,
    snapshot: Snapshot,
    *,
    built_for_gpus: bool,
    needed: bool = True,
) -> WantedTorch:
    """`needed` is false when every build is for other frameworks alone."""
    version = _version_to_install(step, scope, snapshot.torch) if needed else None
    archs = [arch for cuda in cuda_steps for arch in parse_archs(scope.expand(cuda.archs))]
    stated = scope.switch(step.cuda)
    mode = stated or ("required" if any(not cuda.when for cuda in cuda_steps) else "auto")
    kept = None if version else snapshot.torch
    if mode != "auto":
        on_gpu = mode == "required"
    elif not needed:
        on_gpu = bool(archs)
    elif kept and not kept.cuda:
        on_gpu = bool(cuda_steps or stated) and bool(archs or snapshot.host.gpus.present)
    else:
        # A login node must not undo what a GPU node built in the environment that they share.
        on_gpu = bool(archs) or built_for_gpus or snapshot.host.gpus.present
    return WantedTorch(version, "cuda" if on_gpu else "cpu", mode=stated, archs=archs)


def _version_to_install(step: TorchStep, scope: Scope, installed: Torch | None) -> str | None:
    asked = scope.expand(step.version)
    if asked == "auto":
        return None if installed else scope.expand(step.default)
    return None if installed and _is_version(installed.version, asked) else asked


def _is_version(installed: str, asked: str) -> bool:
    wanted, _, flavour = asked.partition("+")
    have, _, have_flavour = installed.partition("+")
    is_plain_number = wanted.replace(".", "").isdigit()
    same_release = have == wanted or (is_plain_number and satisfies(have, wanted))
    return same_release and flavour in ("", have_flavour)


def torch_requirements(torch: Torch, installed: Installed) -> list[str]:
    """An old torch names no limit on numpy, and cannot use numpy 2."""
    is_old = release(torch.version) < (2, 3)
    return ["torch", "numpy<2"] if is_old and "numpy" not in installed else ["torch"]


def torch_by_table(asked: str, device: str, gpus: Gpus) -> Torch:
    """Return the torch that would be installed, without asking an index."""
    version, _, flavour = asked.partition("+")
    on_pypi, offered = flavours(version)
    needs = TorchNeeds(version, device == "cuda", gpus.driver)
    flavour = flavour or choose_flavour(offered, needs).best or on_pypi
    return expected_torch(f"{version}+{flavour}", cuda_of(flavour))


def torch_findings(torch: Torch, wanted: WantedTorch, limits: str, gpus: Gpus) -> list[Finding]:
    findings = []
    if not satisfies(torch.version, limits):
        summary = f"The recipe needs torch {limits}, and this is {torch.version}"
        findings.append(error("torch-unsupported", summary))
    if wanted.device == "cuda":
        findings += _gpu_findings(torch, gpus)
    elif torch.cuda and wanted.mode == "auto":
        summary = f"There is no GPU here, so this is for the CPU although {torch} has CUDA"
        findings.append(warning("building-for-cpu", summary))
    return findings


def _gpu_findings(torch: Torch, gpus: Gpus) -> list[Finding]:
    findings = [unusable_gpu(gpus.problem)] if gpus.problem else []
    if not torch.cuda:
        remedy = (
            "Replace it by a CUDA build: remove it and apply again, or name one with "
            "--set torch=VERSION+cu130. To stay on the CPU, use a CPU recipe or --set with_cuda=no."
        )
        summary, removal = f"{torch} has no CUDA support", PipUninstall(("torch",))
        findings.append(error("torch-cpu-only", summary, remedy=remedy, actions=[removal]))
    elif gpus.devices:
        findings += driver_findings(gpus.driver, torch.cuda)
    return findings
