"""The Plan: what an apply will do, step by step. It is plain data, with no service in it."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import field
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from installkit.builder.ops import Configured, WantedOps
from installkit.cache.wheels import BuiltWheel, suits_any_cpu
from installkit.core.errors import (
    InstallkitError,
    MissingOffline,
    PrerequisiteError,
    RecipeError,
    StepError,
)
from installkit.core.findings import Finding
from installkit.core.records import dataclass
from installkit.core.report import StepStatus
from installkit.host.mpi import Mpi
from installkit.index.options import IndexOptions
from installkit.planning.lazy import Undecided
from installkit.planning.resolution import RecipeBuild, Resolution, Resolutions
from installkit.recipe.scope import Scope
from installkit.recipe.steps import PipStep, RunStep, Step

if TYPE_CHECKING:  # these are slow to import, and a plan with nothing to do has none of them
    from installkit.builder.request import BuildRequest
    from installkit.core.locations import Location
    from installkit.index.index_file import IndexFile, Package
    from installkit.planning.provisions import Provision


@dataclass(frozen=True)
class Problem:
    """Why a step cannot be carried out."""

    kind: str  # that of the error which it stands for
    message: str
    findings: Sequence[Finding]
    missing_offline: Sequence[str] = ()  # the packages, if it is only for lack of those

    @classmethod
    def of(cls, error: InstallkitError) -> Problem:
        missing = error.names if isinstance(error, MissingOffline) else ()
        return cls(error.kind, str(error), error.report.findings, missing)

    def error(self) -> InstallkitError:
        kinds = {one.kind: one for one in (RecipeError, PrerequisiteError, StepError)}
        return kinds[self.kind](self.message, self.findings)


@dataclass(frozen=True)
class Drift:
    """How an installed package differs from what its build step asks for."""

    reason: str
    needs_wheel: bool = True  # else the package itself is sound


@dataclass(frozen=True)
class WheelOrigin:
    """Where a build's wheel comes from: one of `ready`, `prebuilt` and `request`."""

    ready: BuiltWheel | None = None  # in a bundle, the cache or a store
    prebuilt: IndexFile | None = None  # the index's own
    request: BuildRequest | None = None
    is_foreign: bool = False  # someone else built the wheel, so a failed proof leads to a build
    awaits_torch: bool = False  # a store's key is only known once torch is there
    requirements: Sequence[str] | None = None  # None when only the built wheel will tell
    source: str = ""  # for the receipt: the archive's name or the folder's path, and its SHA-256
    source_sha256: str = ""
    source_location: str = ""  # the URL or path of the index's file

    @property
    def is_known(self) -> bool:
        return bool(self.ready or self.prebuilt or self.request)


@dataclass(frozen=True)
class PlannedBuild:
    """What installing and proving a build take. A field is empty while it cannot be known."""

    stated: RecipeBuild
    package: str
    version: str
    expected_version: str  # empty when only the build can tell
    location: Location | None  # of the source, unless it is the index's
    source_digest: str
    inputs: Mapping[str, str]
    variables: Mapping[str, str]
    as_input: Sequence[str]  # the name and the value under which a build against it records it
    wheel_key: str  # hosts with the same key can share one wheel, whatever its build does
    store_keys: Sequence[str]  # that of a wheel for any CPU, and then `wheel_key` if it differs
    facts: Mapping[str, str]  # of the wheel that will be installed, or that is
    exports: Mapping[str, str]
    dependencies: Sequence[str]  # that the recipe adds
    dropped_requirements: Sequence[str]
    not_dependencies: Sequence[str]
    is_against_torch: bool
    prefers_prebuilt: bool
    must_build: bool  # whatever the cache has
    mpi: Mpi | None
    ops: WantedOps | None
    configured: Configured
    job_bytes: int

    @property
    def local_source(self) -> Path | None:
        return self.location.path if self.location else None

    def store_key_for(self, facts: Mapping[str, str]) -> str:
        """Return the key under which the wheel with these facts is published."""
        return self.store_keys[0] if self.store_keys and suits_any_cpu(facts) else self.wheel_key


@dataclass(frozen=True)
class PlannedStep:
    step: Step
    status: StepStatus  # ok, would-change, unknown, skipped or failed
    reason: str = ""
    problems: Sequence[Problem] = ()
    requirements: Sequence[str] = ()  # of a torch, MPI or pip step that installs something
    packages: Sequence[Package] | None = ()  # to add or change; None while they are not known
    provision: Provision | None = None  # to fetch first
    drift: Drift | None = None
    origin: WheelOrigin = field(default_factory=WheelOrigin)
    build: PlannedBuild | None = None
    resolution: Resolution | None = None  # of a pip step
    index_options: IndexOptions = field(default_factory=IndexOptions)
    joins_next: bool = False  # its change breaks a package until the next step replaces that
    record: Path | None = None  # the file which says that a run step has run
    bundled: Sequence[Path] = ()  # the files that a bundle holds for it, beside `packages`
    # The variables and facts that the step's commands and proofs use.
    values: Mapping[str, str] = field(default_factory=dict)
    undecided: Mapping[str, str] = field(default_factory=dict)  # why, for each fact that is

    @property
    def name(self) -> str:
        return self.step.name

    @property
    def scope(self) -> Scope:
        facts = {name: _raising(reason) for name, reason in self.undecided.items()}
        return Scope(self.values, facts)

    @property
    def lacks_wheel(self) -> bool:
        return bool(self.drift and self.drift.needs_wheel and not self.origin.is_known)

    @property
    def is_open(self) -> bool:
        """Whether an earlier step must be done before this one can be planned in full."""
        if self.status == "unknown":
            return not isinstance(self.step, (RunStep, PipStep))
        return self.packages is None or self.lacks_wheel


def _raising(reason: str) -> Callable[[], NoReturn]:
    def look_up() -> NoReturn:
        raise Undecided(reason)

    return look_up


@dataclass(frozen=True)
class Plan:
    steps: Sequence[PlannedStep]
    resolutions: Resolutions
    device: str  # what torch and the builds are for: cuda or cpu
    variable_files: Sequence[Path]  # they name upstream's variables, which proofs must not inherit
    creates_target: bool
    start: int = 0  # the steps before this one are done, and were only looked at

    @property
    def remaining(self) -> Sequence[PlannedStep]:
        return self.steps[self.start :]

    @property
    def torch_index(self) -> str:
        """The page of PyTorch's index that a resolution takes torch from, if any."""
        return "".join([one.torch.index_url for one in self.resolutions.values() if one.torch][-1:])

    @property
    def active_steps(self) -> list[PlannedStep]:
        return [step for step in self.steps if step.status != "skipped"]

    @property
    def changes(self) -> bool:
        return self.creates_target or any(one.status == "would-change" for one in self.remaining)

    def moving_together(self, start: int) -> Sequence[PlannedStep]:
        """Return the steps from number `start` that must share a transaction."""
        joined = list(itertools.takewhile(lambda one: one.joins_next, self.steps[start:]))
        group = self.steps[start : start + len(joined) + 1] if joined else []
        changing = [one for one in group if one.status == "would-change"]
        can_join = all(one.build or one.resolution for one in changing)
        return changing if can_join and not any(one.is_open for one in changing) else []

    def ready_together(self, start: int) -> Sequence[PlannedStep]:
        """Return the steps from number `start` that can share a transaction.

        They are builds with nothing to compile, and a pip step that follows them.
        """
        builds = list(itertools.takewhile(_has_its_wheel, self.steps[start:]))
        following = self.steps[start + len(builds) :][:1] if builds else []
        return [*builds, *(one for one in following if one.resolution and one.packages)]


def _has_its_wheel(planned: PlannedStep) -> bool:
    if planned.status != "would-change" or planned.is_open:
        return False
    return bool(planned.origin.ready or planned.origin.prebuilt)
