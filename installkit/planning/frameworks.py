"""Which frameworks a package is built for: PyTorch, and the others that its recipe describes."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from installkit.core.actions import Apply, PipInstall
from installkit.core.errors import refusal
from installkit.core.findings import Finding
from installkit.core.process.reporter import Reporter
from installkit.core.records import dataclass
from installkit.core.versions import release, satisfies
from installkit.core.wording import abbreviate
from installkit.diagnose.findings import error, warning
from installkit.environment.distributions import canonical
from installkit.environment.snapshot import Snapshot
from installkit.host.torch import Torch
from installkit.planning.lazy import Lazy, Undecided
from installkit.recipe.scope import Scope
from installkit.recipe.steps import Framework, FrameworksStep
from installkit.toolchain.cuda import GpuFramework
from installkit.toolchain.torch import newest_with_cuda

if TYPE_CHECKING:
    from installkit.index.index_file import Package

_LEAVE_OUT = "leave it out with --set frameworks=pytorch."


@dataclass(frozen=True)
class Packages:
    """What the target has once the earlier steps are done."""

    snapshot: Snapshot
    incoming: Mapping[str, Package]

    @cached_property
    def installed(self) -> dict[str, str]:
        return {name: found[0].version for name, found in self.snapshot.installed.items()}

    @cached_property
    def versions(self) -> dict[str, str]:
        return {**self.installed, **{name: one.version for name, one in self.incoming.items()}}

    def is_there(self, name: str) -> bool:
        return self.versions[name] == self.installed.get(name)

    def requirements(self, name: str) -> Sequence[str]:
        if self.is_there(name):
            return self.snapshot.installed[name][0].requirements()
        return self.incoming[name].requires

    def added_by(self, name: str, extra: str) -> list[str]:
        """Return the names of the packages that an extra of this one asks for."""
        from installkit.environment.markers import applicable  # slow to import

        marked = re.compile(rf"""\bextra *== *["']{re.escape(extra)}["']""")
        lines = list(filter(marked.search, self.requirements(name)))
        needed = applicable(lines, self.snapshot.target, frozenset([extra]))
        return [canonical(one.name) for one in needed]


@dataclass(frozen=True)
class Frameworks:
    pytorch: bool
    others: dict[str, str]  # each one's version
    incoming: Sequence[str] = ()  # those that an earlier step is yet to install
    on_gpu: GpuFramework | None = None  # the first of the others that has CUDA

    @property
    def names(self) -> list[str]:
        return ["pytorch", *self.others] if self.pytorch else list(self.others)

    def __str__(self) -> str:
        return ", ".join(f"{name} {self.others.get(name, '')}".strip() for name in self.names)


def _asked(step: FrameworksStep, scope: Scope) -> list[str]:
    return re.findall(r"\w+", scope.expand(step.names).replace("pytorch", "torch"))


def _find(framework: Framework, names: Iterable[str]) -> str:
    """Return the name under which the framework is distributed here, if it is."""
    return next((name for name in names if re.fullmatch(framework.distributions, name)), "")


def wants_pytorch(
    step: FrameworksStep, scope: Scope, names: Sequence[str], has_torch: bool
) -> bool:
    """`auto` means PyTorch when it is installed or pinned, or `names` has no framework."""
    asked = _asked(step, scope)
    if "torch" in asked or "auto" not in asked:
        return "torch" in asked
    return has_torch or not any(_find(framework, names) for framework in step.others)


def _wanted(step: FrameworksStep, scope: Scope, packages: Packages) -> list[tuple[Framework, str]]:
    """Return each framework that is named or that `auto` finds, with its distribution's name."""
    asked = _asked(step, scope)
    found = [(framework, _find(framework, packages.versions)) for framework in step.others]
    return [(one, name) for one, name in found if one.name in asked or (name and "auto" in asked)]


def _with_cuda(framework: Framework, found: str, packages: Packages) -> GpuFramework | None:
    """Return the framework's CUDA, if all the libraries of its GPU extra are there."""
    needed = packages.added_by(found, framework.gpu_extra) if found and framework.gpu_extra else []
    runtime = next((name for name in needed if name.startswith("nvidia-cuda-runtime")), "")
    if not runtime or not all(map(packages.versions.get, needed)):
        return None
    cuda = ".".join(packages.versions[runtime].split(".")[:2])
    is_there = all(map(packages.is_there, [found, *needed]))
    folder = packages.snapshot.installed[found][0].site / framework.name if is_there else None
    return GpuFramework(framework.name, packages.versions[found], cuda, folder)


def first_on_gpu(step: FrameworksStep, scope: Scope, packages: Packages) -> GpuFramework | None:
    found = (_with_cuda(*one, packages) for one in _wanted(step, scope, packages))
    return next(filter(None, found), None)


def pick_frameworks(
    step: FrameworksStep,
    scope: Scope,
    packages: Packages,
    reporter: Reporter,
    *,
    torch: Lazy[Torch | None] | None,
    device: str,
    built_for: Sequence[str],
) -> Frameworks:
    """`torch` is None when PyTorch is not wanted. `built_for` has earlier builds' frameworks."""
    insisted_on = set(_asked(step, scope))
    chosen, objections, to_come, on_gpu = {}, {}, [], None
    for framework, found in _wanted(step, scope, packages):
        name, version = framework.name, packages.versions.get(found, "")
        if found and not version:
            raise Undecided(f"the version of {found} is not chosen yet")
        objection = _object_to(framework, found, version, scope.expand(framework.supported))
        with_cuda = _with_cuda(framework, found, packages) if device == "cuda" else None
        if with_cuda and not objection:
            objection = _object_to_torch(with_cuda, torch.or_none() if torch else None)
            # Its CUDA libraries show that it is meant for the GPU. An install without it stands.
            was_left_out = built_for and not any(name in one.split(",") for one in built_for)
            if not was_left_out or not with_cuda.folder:
                insisted_on.add(name)
        elif device == "cuda" and not objection:
            objection = _object_on_gpu(framework, found, packages)
        if objection:
            objections[name] = objection
            continue
        chosen[name], on_gpu = version, on_gpu or with_cuda
        if not packages.is_there(found):
            to_come.append(name)
    nothing_left = not chosen and not torch
    if refused := [why for name, why in objections.items() if name in insisted_on or nothing_left]:
        raise refusal(*refused)
    for name, why in objections.items():
        reporter.note(warning(why.id, f"{name} is left out", [why.summary], remedy=why.remedy))
    return Frameworks(bool(torch), chosen, to_come, on_gpu)


def _object_to(framework: Framework, found: str, version: str, limits: str) -> Finding | None:
    name = framework.name
    remedy = f"Install {name} {limits}, or leave it out with --set frameworks=NAME,NAME."
    if not found:
        return error("framework-missing", f"{name} is not installed", remedy=remedy)
    if not satisfies(version, limits):
        summary = f"{name} {version} cannot be built for: the recipe works with {limits}"
        return error("framework-unsupported", summary, remedy=remedy)
    return _only_for_the_cpu(name) if re.fullmatch(framework.gpu_distributions, found) else None


def _only_for_the_cpu(name: str) -> Finding:
    remedy = f"Use its CPU package with --set with_cuda=no, or {_LEAVE_OUT}"
    return error("framework-unsupported", f"{name} is only built for the CPU", remedy=remedy)


def _object_on_gpu(framework: Framework, found: str, packages: Packages) -> Finding | None:
    """Say why a framework without its CUDA libraries cannot be in a GPU build."""
    name, extra, version = framework.name, framework.gpu_extra, packages.versions[found]
    if not extra:
        return _only_for_the_cpu(name)
    if not packages.is_there(found) and not packages.requirements(found):
        return None  # pip is still resolving, and has not said what it requires
    lacking = [one for one in packages.added_by(found, extra) if one not in packages.versions]
    summary = f"{found} {version} has no CUDA libraries, which a GPU build needs"
    evidence = [f"it lacks {abbreviate(lacking)}"] if lacking else []
    replacing = "" if found == name else f" in place of {found}"
    remedy = (
        f"Install {name}[{extra}]{replacing}, build for the CPU with --set with_cuda=no, "
        f"or {_LEAVE_OUT}"
    )
    actions = [PipInstall((f"{name}[{extra}]=={version}",))] if lacking and found == name else []
    return error("framework-unsupported", summary, evidence, remedy=remedy, actions=actions)


def _object_to_torch(framework: GpuFramework, torch: Torch | None) -> Finding | None:
    """One build has one toolkit and one NCCL, which must suit both frameworks."""
    if not torch or not torch.cuda or release(torch.cuda)[0] == release(framework.cuda)[0]:
        return None
    major, fitting = release(framework.cuda)[0], newest_with_cuda(framework.cuda)
    summary = (
        f"{framework} uses CUDA {framework.cuda} and {torch} uses CUDA {torch.cuda}, "
        "so one build cannot serve both"
    )
    remedy = f"Take a torch for CUDA {major}"
    remedy += f", such as {fitting}." if fitting else "."
    remedy += (
        f" Or build for one alone, with --set frameworks=pytorch or frameworks={framework.name}."
    )
    actions = [Apply(settings={"torch": fitting, "torch_cuda": framework.cuda})] if fitting else []
    return error("cuda-torch-mismatch", summary, remedy=remedy, actions=actions)
