"""The `build` step: a package from source, installed in a transaction that only a passed proof commits."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from installkit.model.errors import PrerequisiteError, StepError, failure
from installkit.model.findings import Finding
from installkit.model.wording import some
from installkit.steps.base import Step, Undecided, settled
from installkit.steps.build_identity import Identity, differences
from installkit.steps.choosing import ChoosingStep
from installkit.steps.mpi import MpiStep
from installkit.steps.verify.prover import Prover, raise_failures
from installkit.target.distributions import requirements_in
from installkit.target.receipts import Receipt
from installkit.target.transaction import replacing

if TYPE_CHECKING:
    from installkit.steps.build_wheel import WheelMaker


@dataclass(frozen=True)
class Drift:
    reason: str
    needs_wheel: bool = True  # else only packages that it depends on are missing


class BuildStep(Step):
    @settled
    def identity(self) -> Identity:
        return Identity(self.context, self.spec)

    @settled
    def maker(self) -> WheelMaker:
        from installkit.steps.build_wheel import WheelMaker  # archives and the network are slow to import

        return WheelMaker(self)

    @property
    def receipt(self) -> Receipt | None:
        return self.context.receipts.get(self.identity().package)

    def choosers(self) -> list[ChoosingStep]:
        kinds = {"compiler", *self.identity().against}
        return [s for s in self.context.all_of(ChoosingStep) if s.spec.kind in kinds and not s.unmet_condition()]

    @settled
    def drift(self) -> Drift | None:
        context, identity, receipt = self.context, self.identity(), self.receipt
        present = context.installed.get(identity.package, [])
        if not present:
            return Drift("it was removed" if receipt else "not installed")
        if not receipt:
            return Drift(f"{identity.package} {present[0].version} is there, with no record of how it was built")
        if context.options.force:
            return Drift("forced")
        if changes := self._changed_inputs(receipt) or self._damage(receipt):
            return Drift(some(changes, 3, "; "))
        if missing := self._unmet_dependencies(receipt):
            return Drift(f"it needs {some(missing)}", needs_wheel=False)
        return None

    def _changed_inputs(self, receipt: Receipt) -> list[str]:
        identity = self.identity()
        changes = differences(receipt.inputs, identity.inputs())
        if changes:
            variables = {name: value for name, value in identity.variables().items() if name in receipt.variables}
            changes = differences({name: receipt.variables[name] for name in variables}, variables) + changes
        for step in self.choosers():
            named, used = step.named_place(), receipt.facts.get(step.place_fact)
            if named and used and os.path.realpath(named) != os.path.realpath(used):
                changes.append(f"{step.place_fact.replace('.', '_')} {used} -> {named}")
        if "mpi" in identity.against and (mpi := self.context.active(MpiStep)) and (running := mpi.running()):
            used = receipt.facts.get("mpi.launcher")
            if used and not changes and os.path.realpath(used) != os.path.realpath(running.launcher):
                changes.append(f"mpi {used} -> {running.launcher}")
        return list(dict.fromkeys(changes))

    def _damage(self, receipt: Receipt) -> list[str]:
        present = self.context.installed[receipt.package]
        if present[0].version != receipt.facts["package.installed"]:
            return [f"{receipt.package} {present[0].version} has taken its place"]
        if len([found for found in present if found.info.parent == present[0].info.parent]) > 1:
            return [f"{receipt.package} is installed twice"]
        lost = [
            f"{folder} is gone"
            for folder in receipt.facts.get("host_dirs", "").split(":")
            if folder and not os.path.isdir(folder)
        ]
        return receipt.damage(self.context.target, thorough=self.context.options.command == "verify") + lost

    def _dependency_versions(self, receipt: Receipt) -> dict[str, str]:
        installed = self.context.installed
        return {name: installed[name][0].version for name in receipt.dependencies if name in installed}

    def _unmet_dependencies(self, receipt: Receipt) -> list[str]:
        requirements = [*receipt.requirements, *self.option_list("dependencies")]
        if self._dependency_versions(receipt) == receipt.dependencies and set(requirements) == set(
            receipt.requirements
        ):
            return []
        from installkit.target.dependencies import walk

        return list(map(str, walk(requirements, self.context.target, self.context.installed, {}, self.fixed()).unmet))

    def fixed(self) -> list[str]:
        """The packages that this step must never install or replace as a dependency."""
        return [self.identity().package, *(["torch"] if "torch" in self.identity().against else [])]

    def needs_toolchain(self) -> bool:
        try:
            drift = None if self.unmet_condition() else self.drift()
            return bool(drift and drift.needs_wheel and self.context.options.command != "verify")
        except (PrerequisiteError, Undecided):
            return True

    def survey(self) -> str | None:
        if drift := self.drift():
            return drift.reason
        if self.context.options.command == "plan":
            self._prover(self.receipt).foresee()
        return None

    def check(self) -> None:
        if self.needs_toolchain():
            self.maker().check()

    def describe(self) -> str:
        return f"{self.identity().package} {self.identity().version}"

    def converge(self) -> str | None:
        self.answers.pop("drift", None)  # an earlier step may have installed what was missing
        drift, receipt = self.drift(), self.receipt
        if not drift:
            raise_failures(self._prover(receipt).run(skip_proven=True), StepError)
            return None
        if drift.needs_wheel or not receipt:
            built = self.maker().wheel()
            self._install(built.path, {**built.facts, "host_dirs": ":".join(built.host_dirs)})
        else:
            self._install(None, receipt.facts)
        self.answers.pop("drift", None)
        return drift.reason

    def _install(self, wheel: Path | None, facts: dict[str, str]) -> None:
        from installkit.target.wheels import wheel_metadata

        context, identity, old = self.context, self.identity(), self.receipt
        declared = requirements_in(wheel_metadata(wheel)) if wheel else old.requirements if old else []
        requirements = list(
            dict.fromkeys([*(line for line in declared if "extra ==" not in line), *self.option_list("dependencies")])
        )
        closure = context.supply.gather(self, requirements, context.installed, fixed=self.fixed())
        receipt = Receipt(
            identity.package, identity.version, os.urandom(8).hex(), identity.inputs(), identity.variables()
        )
        receipt = replace(receipt, facts=dict(facts), requirements=requirements, dependencies=closure.versions)
        self.say(f"installing {some([*([identity.package] if wheel else []), *closure.wheels], 6)}")
        try:
            with replacing(
                context.target, [*closure.wheels.values(), *([wheel] if wheel else [])], [identity.package]
            ) as files:
                context.refresh()
                if wheel:
                    receipt.facts["package.installed"] = wheel.name.split("-")[1]
                    receipt.record_files(context.target, files[identity.package])
                elif old:
                    receipt.files = old.files
                raise_failures(self._prover(receipt).run(), StepError)
                receipt.save(context.target)
        finally:
            context.refresh()

    def _prover(self, receipt: Receipt | None) -> Prover:
        identity = self.identity()
        subject = [receipt.install_id, self._dependency_versions(receipt)] if receipt else None
        mpi = self.context.active(MpiStep) if "mpi" in identity.against else None
        facts = receipt.facts if receipt else {}
        return Prover(self, identity=identity, subject=subject, facts=facts, mpi=mpi.running() if mpi else None)

    def verify(self) -> None:
        identity, receipt = self.identity(), self.receipt
        remedy = "Run `installkit apply` with this recipe."
        if identity.package not in self.context.installed:
            raise failure(Finding("not-installed", "error", f"{identity.package} is not installed", (), remedy))
        damage = self._damage(receipt) if receipt else []
        failures = self._prover(receipt).run()
        if damage:
            failures.insert(0, Finding("install-damaged", "error", some(damage, 3, "; "), (), remedy))
        elif drift := self.drift():
            self.context.note(
                Finding("install-drifted", "warning", f"An apply would rebuild {identity.package}: {drift.reason}")
            )
        raise_failures(failures, StepError)
