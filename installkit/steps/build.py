"""The `build` step: a package from source, installed in a transaction that only a passed proof commits."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from installkit.build.wheel_cache import BuiltWheel
from installkit.model.errors import PrerequisiteError, StepError, TransientError, failure, refusal
from installkit.model.findings import Finding
from installkit.model.wording import some
from installkit.steps.base import Step, Undecided, settled
from installkit.steps.build_identity import Identity, differences
from installkit.steps.build_limits import incompatibilities
from installkit.steps.choosing import ChoosingStep
from installkit.steps.jit_cache import jit_findings
from installkit.steps.mpi import MpiStep
from installkit.steps.origin import changed_settings, reference_to
from installkit.steps.verify.prover import Prover, raise_failures
from installkit.target import activation
from installkit.target.distributions import requirements_in
from installkit.target.receipts import Receipt
from installkit.target.transaction import replacing

if TYPE_CHECKING:
    from installkit.steps.build_wheel import WheelMaker


@dataclass(frozen=True)
class Drift:
    reason: str
    needs_wheel: bool = True  # else the package itself is sound


class BuildStep(Step):
    _prebuilt_failed = False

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
        if changes := differences(receipt.exports, identity.exports(receipt.facts)):
            return Drift(some(changes, 3, "; "), needs_wheel=False)
        if stale := activation.stale_files(context.target, context.receipts):
            return Drift(
                f"{os.path.relpath(next(iter(stale)), context.target.prefix)} is out of date", needs_wheel=False
            )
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
        requirements = [*receipt.requirements, *self.identity().dependencies()]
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
            drift = None if self.unmet_condition() or self.context.options.command == "verify" else self.drift()
            return bool(drift and drift.needs_wheel and not self._bundled() and not self._tries_prebuilt())
        except (PrerequisiteError, Undecided):
            return "prebuilt_when" not in self.spec.options

    def _bundled(self) -> BuiltWheel | None:
        """A wheel that was built for this very install and carried here, so that no toolchain is needed."""
        wheel = next((wheel for wheel in self.context.bundled if self.identity().suits(wheel)), None)
        if wheel and not wheel.is_whole():
            summary = f"{wheel.path} does not have the SHA-256 that its bundle states"
            raise failure(Finding("checksum-mismatch", "error", summary, (), "Copy the bundle again."))
        return wheel

    def _tries_prebuilt(self) -> bool:
        return not self._prebuilt_failed and self.identity().prefers_prebuilt()

    def survey(self) -> str | None:
        self.context.note(*jit_findings(self.context, self.identity().ops(), self.receipt))
        if drift := self.drift():
            self.result.wheel_key = self.identity().portable_key() if drift.needs_wheel else None
            return drift.reason
        if self.context.options.command == "plan":
            self._prover(self.receipt).foresee()
        return None

    def check(self) -> None:
        findings = incompatibilities(self.context, self.identity())
        try:
            if self.needs_toolchain():
                self.maker().check()
            elif self.context.options.offline and (drift := self.drift()) and drift.needs_wheel:
                supply = self.context.supply
                package, carried = self.identity().package, self._bundled()
                others = {name: found for name, found in self.context.installed.items() if name != package}
                wanted, given = (
                    [self._requirement(), *self.identity().dependencies()],
                    {package: carried.path} if carried else None,
                )
                if missing := supply.shortfall(wanted, others, self.fixed()[1:], given):
                    raise supply.lacking(missing)
        except PrerequisiteError as error:
            findings += error.report.findings
        if findings:
            raise refusal(*findings)

    def _requirement(self) -> str:
        return f"{self.identity().package}=={self.identity().version}"

    def describe(self) -> str:
        ops = self.receipt.facts.get("ops") if self.receipt else None
        return f"{self.identity().package} {self.identity().version}" + (
            f" with {ops.replace(',', ', ')}" if ops else ""
        )

    def converge(self) -> str | None:
        self.answers.pop("drift", None)  # an earlier step may have installed what was missing
        drift, receipt = self.drift(), self.receipt
        if not drift:
            raise_failures(self._prover(receipt).run(skip_proven=True), StepError)
        elif receipt and not drift.needs_wheel:
            self._install(None, receipt.facts)
        elif self._bundled() or not (self._tries_prebuilt() and self._install_prebuilt()):
            built = self._bundled() or self.maker().wheel()
            self._install(built.path, {**built.facts, "host_dirs": ":".join(built.host_dirs)})
            self.result.wheel = str(built.path)
        self.answers.pop("drift", None)
        learnt = (
            activation.synchronise(self.context.target, self.context.receipts)
            if self.context.target.writable
            else False
        )
        return drift.reason if drift else "recorded a setting for this host" if learnt else None

    def _install_prebuilt(self) -> bool:
        """Whether the index's own wheel was installed and passed the proofs."""
        mpi = self.context.active(MpiStep) if "mpi" in self.identity().against else None
        try:
            closure = self.context.supply.gather(self, [self._requirement()], {}, fixed=self.fixed()[1:])
            self._install(closure.wheels[self.identity().package], mpi.record() if mpi else {})
        except TransientError:
            raise
        except StepError as error:
            self.announce(f"the prebuilt wheel will not do here, so it is built from source ({error})")
            self._prebuilt_failed = True
            self.context.refresh(ground_moved=True)
            self.maker().check()
            return False
        return True

    def _install(self, wheel: Path | None, facts: Mapping[str, str]) -> None:
        from installkit.target.wheels import wheel_metadata

        context, identity, old = self.context, self.identity(), self.receipt
        declared = requirements_in(wheel_metadata(wheel)) if wheel else old.requirements if old else []
        requirements = [
            *dict.fromkeys([*(line for line in declared if "extra ==" not in line), *identity.dependencies()])
        ]
        closure = context.supply.gather(self, requirements, context.installed, fixed=self.fixed())
        receipt = Receipt(
            identity.package, identity.version, os.urandom(8).hex(), identity.inputs(), identity.variables()
        )
        receipt.facts, receipt.exports = dict(facts), identity.exports(facts)
        receipt.requirements, receipt.dependencies = requirements, closure.versions
        receipt.recipe, receipt.settings = reference_to(context.recipe), changed_settings(context.recipe)
        receipt.modules = [
            identity.expand(proof.options)
            for proof in self.spec.verify
            if proof.kind == "import" and identity.holds(proof.when)
        ]
        if names := [*([identity.package] if wheel else []), *closure.wheels]:
            self.say(f"installing {some(names, 6)}")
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
        return Prover(
            self,
            identity=identity,
            subject=subject,
            facts=facts,
            env=receipt.exports if receipt else {},
            mpi=mpi.running() if mpi else None,
        )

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
