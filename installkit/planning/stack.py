"""Resolve what builds are made against, in a fixed order: torch, CUDA, the compiler, NCCL, MPI.

Each part sees only those before it. It is picked when something uses it, so an apply with nothing
to build never looks for a compiler.
"""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar, Union

from installkit.cache import wheels
from installkit.cache.wheels import BuiltWheel
from installkit.core.records import dataclass
from installkit.environment.snapshot import Snapshot
from installkit.host.resources import COMPILER_BYTES, find_resources
from installkit.planning import parts
from installkit.planning.agenda import TOOLCHAIN_STEPS, Agenda
from installkit.planning.frameworks import (
    Frameworks,
    Packages,
    first_on_gpu,
    pick_frameworks,
    wants_pytorch,
)
from installkit.planning.inputs import Options, Services, package_of
from installkit.planning.lazy import Lazy, Undecided
from installkit.planning.mpi import wanted_mpi
from installkit.planning.parts import (
    CompilerPart,
    CudaPart,
    MpiPart,
    NcclPart,
    PlanInputs,
    TorchPart,
)
from installkit.planning.torch import limits_on_torch, wanted_torch
from installkit.recipe.conditions import Condition
from installkit.recipe.facts import INSTALLED
from installkit.recipe.problems import Where
from installkit.recipe.recipe import Recipe
from installkit.recipe.scope import Facts, Scope
from installkit.recipe.steps import (
    BuildStep,
    CompilerStep,
    CudaStep,
    FrameworksStep,
    MpiStep,
    NcclStep,
    Step,
    TorchStep,
)
from installkit.toolchain.cuda import CudaUser

S = TypeVar("S", bound=Step)
P = TypeVar("P")


@dataclass(frozen=True)
class FrameworksPart:
    pytorch: bool
    frameworks: Lazy[Frameworks]
    library_dirs: Sequence[str]


Part = Union[FrameworksPart, TorchPart, CudaPart, CompilerPart, NcclPart, MpiPart]


@dataclass(frozen=True)
class Stack:
    """Builds use the first step of each kind whose conditions hold. A later one is only a check."""

    scope: Scope
    torch: TorchPart
    frameworks: FrameworksPart | None
    cuda: CudaPart | None
    compiler: CompilerPart | None
    nccl: NcclPart | None
    mpi: MpiPart | None
    parts: Mapping[str, Part]  # by the name of each such step
    skipped: Mapping[str, str]  # for the other steps of those kinds, what does not hold
    bundled: Sequence[BuiltWheel]
    inputs: PlanInputs

    def scope_of(self, recipe: Recipe) -> Scope:
        """Return the stack's facts, with this recipe's own variables."""
        return self.scope.with_variables(recipe.vars)


def job_count(snapshot: Snapshot, job_bytes: int = COMPILER_BYTES) -> int:
    asked = snapshot.env.get("MAX_JOBS", "")
    return int(asked) if asked.isdecimal() and int(asked) else find_resources().jobs_of(job_bytes)


def resolve_stack(
    agenda: Agenda, snapshot: Snapshot, options: Options, services: Services
) -> Stack:
    bundled = [] if options.force else wheels.bundled(options.wheelhouse)
    for task in agenda.tasks:
        if isinstance(task.step, TOOLCHAIN_STEPS):
            services = services.looking_in(task.index_options)
            break
    given = PlanInputs(
        agenda, snapshot, options, services, _earlier_builds(agenda, snapshot, bundled)
    )
    scope = Scope(agenda.toolchain_variables, _host_facts(snapshot))
    skipped: dict[str, str] = {}
    while True:
        steps = _Steps(agenda, skipped)
        stack = _resolve_parts(steps, scope, given, bundled)
        if not (left_out := steps.unmet_later_conditions(stack.scope)):
            return stack
        skipped |= left_out


class _Steps:
    """Selects steps by their conditions.

    A condition on a fact of the step itself, or of a later part, is taken to hold until the whole
    stack is resolved. If it then fails, the stack is resolved again without that step.
    """

    def __init__(self, agenda: Agenda, skipped: Mapping[str, str]) -> None:
        self._steps = [task.step for task in agenda.tasks]
        self.skipped = dict(skipped)
        self._postponed: list[tuple[Step, Scope]] = []

    def every(self, kind: type[S]) -> list[S]:
        return [step for step in self._steps if isinstance(step, kind)]

    def active(self, kind: type[S], scope: Scope) -> list[S]:
        for step in (step for step in self.every(kind) if step.name not in self.skipped):
            self._postponed.append((step, scope))
            with contextlib.suppress(Undecided):
                if unmet := scope.unmet(one for one in step.when if _is_known(one, scope)):
                    self.skipped[step.name] = str(unmet)
        return [step for step in self.every(kind) if step.name not in self.skipped]

    def unmet_later_conditions(self, scope: Scope) -> dict[str, str]:
        found = {}
        for step, then in self._postponed:
            later = [condition for condition in step.when if not _is_known(condition, then)]
            with contextlib.suppress(Undecided):
                if step.name not in self.skipped and (unmet := scope.unmet(later)):
                    found[step.name] = str(unmet)
        return found


def _is_known(condition: Condition, scope: Scope) -> bool:
    names = (name for name in condition.names if not name.startswith(INSTALLED))
    return all(name in scope.variables or name in scope.facts for name in names)


def _resolve_parts(
    steps: _Steps, scope: Scope, given: PlanInputs, bundled: Sequence[BuiltWheel]
) -> Stack:
    snapshot, builds = given.snapshot, given.agenda.builds
    frameworks, torches, torch, scope = _frameworks_and_torch(steps, scope, given)
    scope = scope.with_facts(torch.facts(snapshot))

    def cuda_user() -> CudaUser | None:
        """Return the framework whose CUDA the builds are for."""
        chosen = _first(frameworks)
        return torch.torch.get() or (chosen.frameworks.get().on_gpu if chosen else None)

    has_torch_step = bool(steps.every(TorchStep))
    cudas = {
        step.name: parts.cuda_part(
            step, scope, cuda_user, given, builds, has_torch_step=has_torch_step
        )
        for step in steps.active(CudaStep, scope)
    }
    if cuda := _first(cudas):
        scope = scope.with_facts(cuda.facts(given.services))

    compilers = {
        step.name: parts.compiler_part(step, scope, _first(torches), cuda, given)
        for step in steps.active(CompilerStep, scope)
    }
    if compiler := _first(compilers):
        scope = scope.with_facts(compiler.facts())

    nccls = {
        step.name: parts.nccl_part(step, scope, cuda_user, cuda, given)
        for step in steps.active(NcclStep, scope)
    }
    if nccl := _first(nccls):
        scope = scope.with_facts(nccl.facts())

    is_from_elsewhere = bool(bundled) or any(build.locked for build in builds)

    def mpi_part(step: MpiStep) -> MpiPart:
        wanted = wanted_mpi(step, builds, scope)
        return parts.mpi_part(step, wanted, compiler, given, has_bundled=is_from_elsewhere)

    mpis = {step.name: mpi_part(step) for step in steps.active(MpiStep, scope)}
    # A recipe with no mpi step can still ask whether the host has an MPI.
    asked = _first(mpis) if steps.every(MpiStep) else mpi_part(MpiStep("mpi", Where("")))
    return Stack(
        scope=scope.with_facts(asked.facts(snapshot)) if asked else scope,
        torch=torch,
        frameworks=_first(frameworks),
        cuda=cuda,
        compiler=compiler,
        nccl=nccl,
        mpi=_first(mpis),
        parts={**frameworks, **torches, **cudas, **compilers, **nccls, **mpis},
        skipped=steps.skipped,
        bundled=bundled,
        inputs=given,
    )


def _frameworks_and_torch(
    steps: _Steps, scope: Scope, given: PlanInputs
) -> tuple[dict[str, FrameworksPart], dict[str, TorchPart], TorchPart, Scope]:
    """The frameworks decide whether torch is needed, and torch's device which of them are built."""
    snapshot = given.snapshot
    pinned = any(scope.expand(step.version) != "auto" for step in steps.every(TorchStep))
    pinned |= bool(given.agenda.torch)
    packages = Packages(snapshot, given.agenda.incoming_wheels)
    choosers = steps.active(FrameworksStep, scope)
    pinned |= bool(snapshot.torch)
    names = list(packages.versions)
    pytorch = {step.name: wants_pytorch(step, scope, names, pinned) for step in choosers}
    needed = _needs_torch(steps, _first(pytorch))
    other = first_on_gpu(choosers[0], scope, packages) if choosers else None

    # A torch step's own conditions see the torch that is there now.
    present = scope.with_facts(parts.kept_torch(snapshot.torch, snapshot).facts(snapshot))
    wanted = {
        step.name: wanted_torch(
            step,
            steps.every(CudaStep),
            scope,
            snapshot,
            built_for_gpus=bool(given.recorded("cuda.archs")),
            needed=needed,
            specifier=limits_on_torch(given.agenda.builds, scope, snapshot, given.services),
            chosen=given.agenda.torch,
            other_cuda=other.cuda if other else "",
        )
        for step in steps.active(TorchStep, present)
    }
    if not needed:
        steps.skipped |= dict.fromkeys(wanted, "among the frameworks")
    torches = {
        step.name: parts.torch_part(step, wanted[step.name], scope, given)
        for step in steps.every(TorchStep)
        if step.name not in steps.skipped
    }

    device = "cuda" if any(one.device == "cuda" for one in wanted.values()) else "cpu"
    torch = _first(torches) or parts.kept_torch(snapshot.torch if needed else None, snapshot)
    if wanted and not needed:  # the torch step still says whether the build is for the GPU
        torch = replace(torch, wanted=replace(torch.wanted, device=device))
    frameworks = {}
    for step in choosers:
        reporter, with_pytorch = given.services.reporter(step.name), pytorch[step.name]
        pick = partial(
            pick_frameworks,
            step,
            scope,
            packages,
            reporter,
            torch=torch.torch if with_pytorch else None,
            device=device,
            built_for=given.recorded("frameworks"),
        )
        folders = [folder for other in step.others for folder in other.library_dirs]
        frameworks[step.name] = FrameworksPart(with_pytorch, Lazy(step.name, pick), folders)
    if choosers:
        scope = scope.with_facts(_framework_facts(choosers[0], frameworks[choosers[0].name]))
    return frameworks, torches, torch, scope


def _needs_torch(steps: _Steps, pytorch: bool | None) -> bool:
    """It is not needed when every build that would use it is for other frameworks alone."""
    users = [build for build in steps.every(BuildStep) if "torch" in build.against]
    return pytorch is not False or any("frameworks" not in build.against for build in users)


def _framework_facts(step: FrameworksStep, part: FrameworksPart) -> Facts:
    def version(name: str) -> str | None:
        return part.frameworks.get().others.get(name)

    return {
        "frameworks.pytorch": lambda: "yes" if part.pytorch else "no",
        "frameworks.names": lambda: ",".join(part.frameworks.get().names),
        **{f"{other.name}.version": partial(version, other.name) for other in step.others},
    }


def _host_facts(snapshot: Snapshot) -> Facts:
    target = snapshot.target
    return {
        "python": lambda: target.python,
        "python.prefix": lambda: target.prefix,
        "python.scripts": lambda: target.scripts,
        "python.include": lambda: target.headers,
        "python.version": lambda: target.version,
        "gpu.count": lambda: len(snapshot.host.gpus.devices),
        "jobs": lambda: job_count(snapshot),
        **{INSTALLED + name: partial(snapshot.kept_version, name) for name in snapshot.installed},
    }


def _earlier_builds(
    agenda: Agenda, snapshot: Snapshot, bundled: Sequence[BuiltWheel]
) -> list[Mapping[str, str]]:
    """Return how the agenda's packages were built before, as `auto` stays with that."""
    found: list[Mapping[str, str]] = []
    for build in agenda.builds:
        name = package_of(build.step, Scope(build.recipe.vars))[0]
        if build.locked:
            found.append(build.locked.facts)
        elif name in snapshot.receipts:
            found.append(snapshot.receipts[name].facts)
        else:
            found += [wheel.facts for wheel in bundled if wheel.key["package"] == name][:1]
    return found


def _first(by_step: Mapping[str, P]) -> P | None:
    return next(iter(by_step.values()), None)
