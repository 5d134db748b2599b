"""Pick one MPI for the wrapper, the launcher and the library, and for every package."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from installkit.core import digest
from installkit.core.errors import refusal
from installkit.core.findings import Finding
from installkit.core.records import dataclass
from installkit.diagnose.findings import warning
from installkit.environment.snapshot import Snapshot
from installkit.host.mpi import (
    IN_TARGET,
    Mpi,
    find_mpis,
    find_mpis_in,
    inspect_again,
    launcher_places,
    made_at,
)
from installkit.host.search import Search
from installkit.planning.inputs import Services, named_place, note_choice
from installkit.planning.lazy import Undecided
from installkit.planning.resolution import RecipeBuild
from installkit.recipe.scope import Scope
from installkit.recipe.steps import MpiStep, Proof, ScriptProof
from installkit.toolchain.choice import Choice, Objection
from installkit.toolchain.mpi import MpiNeeds, choose_mpi, in_the_way, no_mpi, object_outside_job

TryOut = Callable[[Mpi], "Objection | None"]
_IN_USE = "in use"


class ToInstall(Undecided):
    """The host has no usable MPI, and apply installs one from the index."""

    def __init__(self, package: str) -> None:
        super().__init__(f"no usable MPI here; {package} comes from PyPI, into the target")
        self.package = package


@dataclass(frozen=True)
class WantedMpi:
    use: str
    home: Path | None
    provider: str
    needs: MpiNeeds


def wanted_mpi(step: MpiStep, builds: Sequence[RecipeBuild], scope: Scope) -> WantedMpi:
    users = [build.step for build in builds if "mpi" in build.step.against]
    cuda_aware = any(
        scope.with_variables(build.recipe.vars).holds(build.step.cuda_aware_mpi_when)
        for build in builds
        if build.step in users and build.step.cuda_aware_mpi_when is not None
    )
    use, home = scope.switch(step.use), named_place(scope.expand(step.home))
    needs = MpiNeeds(
        required=cuda_aware or use == "required" or bool(home),
        headers=not users or any(build.prebuilt_when is None for build in users),
        cuda_aware=cuda_aware,
        mpirun=any(_has_own_launcher(proof) for build in users for proof in build.verify),
    )
    fetches_nothing = cuda_aware and scope.switch(scope.variables.get("provide", "")) == "no"
    return WantedMpi(use, home, "no" if fetches_nothing else scope.switch(step.provide), needs)


def _has_own_launcher(proof: Proof) -> bool:
    if not isinstance(proof, ScriptProof):
        return False
    return bool(proof.launcher_script) or list(proof.launcher) not in ([], ["mpi"], ["local"])


@dataclass(frozen=True)
class MpiChooser:
    wanted: WantedMpi
    snapshot: Snapshot
    services: Services
    step: str
    try_out: TryOut

    def running(self, earlier: Sequence[Mapping[str, str]], *, passed_over: bool) -> Mpi | None:
        """Return the MPI that the install runs with. `earlier` has the facts of earlier builds.

        With `passed_over`, an earlier build found none of this host's usable.
        """
        needs, home, search = self.wanted.needs, self.wanted.home, self.snapshot.host.search
        if self.wanted.use == "no" and not needs.cuda_aware:
            return None
        recorded = filter(None, map(self._recorded, earlier))
        # Where two are in use, one package needed a CUDA-aware one, and the others follow it.
        for mpi in sorted(recorded, key=lambda mpi: not mpi.cuda_aware):
            is_named = not home or home.resolve() == mpi.home.resolve()
            if is_named and (mpi.cuda_aware or not needs.cuda_aware):
                if mpi.scheduler and needs.mpirun:  # a second MPI is no way out
                    return self._pick([mpi], needs)
                return mpi
        if passed_over and not needs.required:
            return None
        found = find_mpis_in(home, "mpi_home", search) if home else find_mpis(search)
        return self._pick(found, needs)

    def building(self, running: Mpi | None) -> Mpi | None:
        """Return the same MPI, inspected and tried for building."""
        if not running or (running.origin != _IN_USE and self.wanted.needs.headers):
            return running
        inspected = inspect_again(replace(running, origin=_IN_USE), self.snapshot.host.search)
        return self._pick([inspected], replace(self.wanted.needs, required=True, headers=True))

    def _recorded(self, facts: Mapping[str, str]) -> Mpi | None:
        """Return the MPI that a package was built with, while it is still there."""
        if not all(os.path.isfile(facts.get(name, "")) for name in ("mpi.launcher", "mpi.library")):
            return None
        home, own = Path(facts["mpi.home"]), self._provided_home
        # One that was provided to another environment, or copied from there, may go with it.
        if home.parts[-2:] == own.parts[-2:] and made_at(home) != str(own.resolve()):
            return None
        return Mpi(
            launcher=Path(facts["mpi.launcher"]),
            origin=_IN_USE,
            kind=facts["mpi"],
            version=facts["mpi.version"],
            library=Path(facts["mpi.library"]),
            cuda_aware=facts["mpi.cuda_aware"] == "yes",
            scheduler=facts.get("mpi.scheduler", ""),
            folder=home if "mpi.scheduler" in facts else None,
        )

    @property
    def _provided_home(self) -> Path:
        return self.snapshot.target.home / "openmpi"

    def _choose(self, found: Sequence[Mpi], needs: MpiNeeds) -> Choice[Mpi]:
        def confirm(mpi: Mpi) -> Objection | None:
            objection = object_outside_job(mpi, self.snapshot.env)
            return objection or (self.try_out(mpi) if needs.headers else None)

        return choose_mpi(found, needs).confirmed(confirm)

    def _pick(self, found: Sequence[Mpi], needs: MpiNeeds) -> Mpi | None:
        wanted, reporter = self.wanted, self.services.reporter(self.step)
        system = self.snapshot.host.system
        own = [mpi for mpi in found if mpi.origin == IN_TARGET]
        if needs.cuda_aware and needs.mpirun and own and not own[0].cuda_aware:
            raise refusal(in_the_way(own[0], self.snapshot.installed))
        is_decided = own or wanted.home or any(mpi.origin == _IN_USE for mpi in found)
        may_provide = not is_decided and wanted.provider != "no"
        choice = self._choose(found, needs)
        if not choice.best and needs.cuda_aware and may_provide:
            provided = self._choose(self._provided(no_mpi(choice, needs, system)), needs)
            choice = Choice(provided.suitable, [*choice.rejected, *provided.rejected])
        if choice.best:
            note_choice(reporter, choice.best, choice.passed_over)
        elif needs.required:
            if needs.cuda_aware or not may_provide:
                raise refusal(no_mpi(choice, needs, system))
            if choice.rejected:
                summary = f"Taking {wanted.provider} from PyPI, as no MPI of this host is usable"
                reporter.note(warning("mpi-passed-over", summary, choice.passed_over))
            raise ToInstall(wanted.provider)
        elif choice.rejected:
            cause, summary = (
                choice.rejected[0][1].cause,
                "Going on without MPI, as none here is usable",
            )
            reporter.note(warning(cause, summary, choice.passed_over, remedy=""))
        return choice.best

    def _provided(self, lack: Finding) -> list[Mpi]:
        """Return conda-forge's Open MPI, or raise ToFetch. PyPI has no MPI that is CUDA-aware."""
        from installkit.planning.provisions import mpi_provision, provided_folder  # slow to import

        provision, reporter = mpi_provision(self._provided_home), self.services.reporter(self.step)
        home = provided_folder(provision, lack, self.snapshot, self.services, reporter)
        return find_mpis_in(home, "provided", self.snapshot.host.search)


def launchers_digest(search: Search) -> str:
    """Identify the launchers in sight, so that an unusable MPI is not tried on every apply."""
    launchers = [launcher for launcher, _ in launcher_places(search)]
    wrappers = [launcher.with_name(f"mpicxx{launcher.suffix}") for launcher in launchers]
    paths = [path for path in (*launchers, *wrappers) if path.exists()]
    return digest.of_data([(path, path.stat().st_mtime) for path in paths])


def mpi_facts(mpi: Mpi | None, wanted: WantedMpi, snapshot: Snapshot) -> dict[str, str]:
    """Return what a receipt keeps, so that later applies and other packages stay with this MPI."""
    search = snapshot.host.search
    if not mpi:
        return {"mpi.passed_over": "unasked" if wanted.use == "no" else launchers_digest(search)}
    facts = {
        "mpi": mpi.kind,
        "mpi.version": mpi.version,
        "mpi.home": str(mpi.home),
        "mpi.launcher": str(mpi.launcher),
        "mpi.library": str(mpi.library),
        "mpi.cuda_aware": "yes" if mpi.cuda_aware else "no",
    }
    first_on_path = [path.resolve() for path in search.on_path("mpirun")[:1]]
    if mpi.scheduler:
        facts["mpi.scheduler"] = mpi.scheduler
    elif mpi.home != snapshot.target.prefix and first_on_path != [mpi.launcher.resolve()]:
        facts["mpi.relay"] = "yes"
    return facts


def is_on_loader_path(mpi: Mpi | None, snapshot: Snapshot) -> str | None:
    if not mpi or not mpi.library:
        return None
    folders = [snapshot.target.prefix / "lib", *snapshot.host.search.library_dirs()]
    return "yes" if mpi.library.parent in [folder.resolve() for folder in folders] else "no"
