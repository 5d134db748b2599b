"""The `mpi` step: one MPI for the wrapper, the launcher and the library, and for every package in the target."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path

from installkit.build.toolset import Toolset
from installkit.host.mpi import (
    IN_TARGET,
    Mpi,
    find_mpis,
    inspect_mpi,
    launcher_places,
    launchers_in,
)
from installkit.model import digest
from installkit.model.errors import PrerequisiteError, refusal
from installkit.model.findings import Finding
from installkit.recipe.problems import Where
from installkit.recipe.spec import StepSpec
from installkit.steps.base import ToFetch, Undecided, settled
from installkit.steps.choosing import ChoosingStep
from installkit.steps.compiler import CompilerStep
from installkit.steps.context import Context
from installkit.steps.verify.launching import launch_env
from installkit.target.transaction import transaction
from installkit.toolchain.choice import Choice, Objection
from installkit.toolchain.mpi import MpiNeeds, choose_mpi, no_mpi


def implied_mpi_step(context: Context) -> MpiStep:
    """Answers `mpi == none` for a recipe that has no mpi step."""
    return MpiStep(StepSpec("mpi", "mpi", {}, Where(str(context.recipe.path))), context)


class MpiStep(ChoosingStep):
    place_fact = "mpi.home"

    def _needs(self) -> MpiNeeds:
        builds = [step.spec.options for step in self.context.steps if step.spec.kind == "build"]
        builds = [options for options in builds if "mpi" in options.get("against", ["mpi"])]
        cuda_aware = any(
            self.context.holds(o["cuda_aware_mpi_when"])
            for o in builds
            if "cuda_aware_mpi_when" in o
        )
        required = (
            cuda_aware or self.switch("use", "auto") == "required" or bool(self.named_place())
        )
        return MpiNeeds(
            required,
            not builds or any("prebuilt_when" not in options for options in builds),
            cuda_aware,
        )

    def _in_use(self) -> Mpi | None:
        """The MPI that the target's packages were built with, while it is still there."""
        home = self.named_place()
        for facts in (
            *(receipt.facts for receipt in self.context.receipts.values()),
            *self.context.precedents(),
        ):
            if all(os.path.isfile(facts.get(name, "")) for name in ("mpi.launcher", "mpi.library")):
                library, aware = Path(facts["mpi.library"]), facts["mpi.cuda_aware"] == "yes"
                mpi = Mpi(
                    Path(facts["mpi.launcher"]),
                    "in use",
                    facts["mpi"],
                    facts["mpi.version"],
                    library,
                    cuda_aware=aware,
                )
                if (not home or home.resolve() == mpi.home.resolve()) and (
                    aware or not self._needs().cuda_aware
                ):
                    return mpi
        return None

    def _offered(self) -> str:
        """A digest of the launchers in sight, so that an MPI found wanting is not tried again on every apply."""
        launchers = [launcher for launcher, _ in launcher_places(self.context.host.search)]
        wrappers = [launcher.with_name(f"mpicxx{launcher.suffix}") for launcher in launchers]
        return digest.of_data(
            [(path, path.stat().st_mtime) for path in (*launchers, *wrappers) if path.exists()]
        )

    @settled
    def running(self) -> Mpi | None:
        """The MPI that the install runs with. Asks the host only if the receipts cannot say."""
        if self.switch("use", "auto") == "no" and not self._needs().cuda_aware:
            return None
        if in_use := self._in_use():
            return in_use
        options = self.context.options
        passed_over = self.context.recorded("mpi.passed_over")
        judged = (
            passed_over
            and not options.force
            and (self.context.bundled or self._offered() in passed_over)
        )
        return (
            None
            if judged and not self._needs().required
            else self._pick(self._candidates(), self._needs())
        )

    @settled
    def chosen(self) -> Mpi | None:
        """The same MPI, inspected and tried for building."""
        running = self.running()
        if not running or (running.origin != "in use" and self._needs().headers):
            return running
        inspected = inspect_mpi(running.launcher, "in use", self.context.host.search)
        return self._pick([inspected], replace(self._needs(), required=True, headers=True))

    def _candidates(self) -> list[Mpi]:
        search, home = self.context.host.search, self.named_place()
        if not home:
            return find_mpis(search)
        named = [
            inspect_mpi(launcher, "mpi_home", search) for launcher in launchers_in(home / "bin")
        ]
        return named or [Mpi(home / "bin/mpirun", "mpi_home", problem="it does not exist")]

    def _pick(self, candidates: list[Mpi], needs: MpiNeeds) -> Mpi | None:
        choice: Choice[Mpi] = choose_mpi(candidates, needs)
        if needs.headers:
            choice = choice.confirmed(self._try_out)
        if choice.best:
            self.note_choice(choice.best, choice.passed_over)
        elif needs.required:
            lack = no_mpi(choice, needs, self.context.host.system)
            has_own = any(mpi.origin in ("in use", IN_TARGET) for mpi in candidates)
            if has_own or needs.cuda_aware or self.named_place() or self._provider() == "no":
                raise refusal(lack)
            raise ToFetch(
                f"no usable MPI here; {self._provider()} comes from PyPI, into the target"
            )
        elif choice.rejected:
            cause = choice.rejected[0][1].cause
            self.context.note(
                Finding(
                    cause,
                    "warning",
                    "Going on without MPI, as none here is usable",
                    choice.passed_over,
                )
            )
        return choice.best

    def _provider(self) -> str:
        return self.switch("provide", "no")

    def _try_out(self, mpi: Mpi) -> Objection | None:
        from installkit.build.trial import Trial

        context, step = self.context, self.context.active(CompilerStep)
        try:
            compiler = step.chosen() if step and context.options.command != "verify" else None
        except (PrerequisiteError, Undecided):
            compiler = None
        if not compiler or context.doomed:
            return None
        trial = Trial(
            Toolset(context.target, context.host.search, compiler, mpi=mpi),
            context.clean_env,
            context.scratch,
            self.log,
        )
        return trial.mpi(launch_env(context, mpi, trial.folder))

    def record(self) -> dict[str, str]:
        """What a receipt keeps, so that later applies and other packages stay with this MPI."""
        mpi = self.running()
        if not mpi:
            return {
                "mpi.passed_over": "unasked"
                if self.switch("use", "auto") == "no"
                else self._offered()
            }
        facts = {
            f"mpi.{name}": str(getattr(mpi, name))
            for name in ("version", "home", "launcher", "library")
        }
        first = next(iter(self.context.host.search.on_path("mpirun")), None)
        if mpi.home != self.context.target.prefix and (
            not first or first.resolve() != mpi.launcher.resolve()
        ):
            facts["mpi.relay"] = "yes"
        return {**facts, "mpi": mpi.kind, "mpi.cuda_aware": "yes" if mpi.cuda_aware else "no"}

    def survey(self) -> str | None:
        try:
            self.running()
        except ToFetch as promise:
            self.fetches = self.writes_target = True
            return str(promise)
        return None

    def check(self) -> None:
        if not self.survey():
            if self.context.wants_toolchain():
                self.chosen()
        elif self.context.options.offline and (
            missing := self.context.supply.shortfall([self._provider()], {})
        ):
            raise self.context.supply.lacking(missing)

    def converge(self) -> str | None:
        context, reason = self.context, self.survey()
        if reason:
            wheels = context.supply.gather(self, [self._provider()], {}).wheels
            try:
                with transaction(context.target, list(wheels.values()), warn=context.note):
                    context.refresh(ground_moved=True)
                    self.running()
            except BaseException:
                context.refresh(ground_moved=True)
                raise
        return reason

    def confirm(self, *, thorough: bool) -> None:
        if thorough and (reason := self.survey()):
            raise self.undone(reason)

    def describe(self) -> str:
        return self.survey() or str(self.running() or "no MPI")

    def fact(self, name: str) -> str:
        mpi = self.chosen() if name in ("mpi.cxx", "mpi.cc") else self.running()
        if name == "mpi.on_loader_path" and mpi and mpi.library:
            folders = [self.context.target.prefix / "lib", *self.context.host.search.library_dirs()]
            return "yes" if mpi.library.parent in [folder.resolve() for folder in folders] else "no"
        return str(getattr(mpi, name.partition(".")[2] or "kind", None) or "none")
