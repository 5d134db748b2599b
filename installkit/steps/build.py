"""The `build` step: a package from source, installed in a transaction that only a passed proof commits."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from installkit.build.wheel_cache import BuiltWheel, same_version
from installkit.model.errors import PrerequisiteError, StepError, TransientError, failure, refusal
from installkit.model.findings import Finding
from installkit.model.wording import abbreviate
from installkit.steps.base import Step, Undecided, settled
from installkit.steps.build_identity import Identity, differences
from installkit.steps.build_limits import incompatibilities
from installkit.steps.choosing import ChoosingStep
from installkit.steps.jit_cache import jit_findings
from installkit.steps.mpi import MpiStep
from installkit.steps.origin import changed_settings, reference_to
from installkit.steps.verify.prover import Prover, raise_failures
from installkit.target import activation, files, integrity, ownership
from installkit.target.distributions import requirements_in
from installkit.target.obstacles import obstacles_to_replacing
from installkit.target.receipts import Receipt
from installkit.target.relocation import relocated_files
from installkit.target.transaction import transaction

if TYPE_CHECKING:
    from installkit.steps.build_wheel import WheelMaker


@dataclass(frozen=True)
class Drift:
    reason: str
    needs_wheel: bool = True  # else the package itself is sound


class _Unproven(StepError):
    def __init__(self, findings: Sequence[Finding], dependencies: Sequence[str]) -> None:
        super().__init__(findings[0].summary, findings)
        self.dependencies = dependencies


class BuildStep(Step):
    _prebuilt_failed = False
    _installed_now = False  # --force has had its effect

    def _first_unmet(self) -> str | None:
        if not any("package.version" in condition.names for condition in self.spec.when):
            return super()._first_unmet()
        identity = self.identity()
        return next(
            (str(condition) for condition in self.spec.when if not identity.holds([condition])),
            None,
        )

    @settled
    def identity(self) -> Identity:
        return Identity(self.context, self.spec)

    @settled
    def maker(self) -> WheelMaker:
        from installkit.steps.build_wheel import (
            WheelMaker,  # archives and the network are slow to import
        )

        return WheelMaker(self)

    @property
    def receipt(self) -> Receipt | None:
        return self.context.receipts.get(self.identity().package)

    def choosers(self) -> list[ChoosingStep]:
        kinds = {"compiler", *self.identity().against}
        return [
            s
            for s in self.context.all_of(ChoosingStep)
            if s.spec.kind in kinds and not s.unmet_condition()
        ]

    @settled
    def drift(self) -> Drift | None:
        context, identity, receipt = self.context, self.identity(), self.receipt
        present = context.installed.get(identity.package, [])
        if not present:
            return Drift("it was removed" if receipt else "not installed")
        if not receipt:
            return Drift(
                f"{identity.package} {present[0].version} is there, with no record of how it was built"
            )
        if context.options.force and not self._installed_now:
            return Drift("forced")
        if changes := self._changed_inputs(receipt) or self._damage(receipt):
            return Drift(abbreviate(changes, 3, "; "))
        if origin := receipt.moved_from(context.target):
            return Drift(f"the environment was copied or moved from {origin}", needs_wheel=False)
        if not receipt.files:
            return Drift("its receipt lists no files", needs_wheel=False)
        if missing := self._unmet_dependencies(receipt):
            return Drift(f"it needs {abbreviate(missing)}", needs_wheel=False)
        if changes := differences(receipt.exports, identity.exports(receipt.facts)):
            return Drift(abbreviate(changes, 3, "; "), needs_wheel=False)
        if stale := activation.stale_files(context.target, context.receipts):
            return Drift(
                f"{os.path.relpath(next(iter(stale)), context.target.prefix)} is out of date",
                needs_wheel=False,
            )
        return None

    def _changed_inputs(self, receipt: Receipt) -> list[str]:
        identity = self.identity()
        changes = differences(receipt.inputs, identity.inputs())
        if changes:
            variables = {
                name: value
                for name, value in identity.variables().items()
                if name in receipt.variables
            }
            changes = (
                differences({name: receipt.variables[name] for name in variables}, variables)
                + changes
            )
        for step in self.choosers():
            named, used = step.named_place(), receipt.facts.get(step.place_fact)
            if named and used and os.path.realpath(named) != os.path.realpath(used):
                changes.append(f"{step.place_fact.replace('.', '_')} {used} -> {named}")
        if (
            "mpi" in identity.against
            and (mpi := self.context.active(MpiStep))
            and (running := mpi.running())
        ):
            used = receipt.facts.get("mpi.launcher")
            if (
                used
                and not changes
                and os.path.realpath(used) != os.path.realpath(running.launcher)
            ):
                changes.append(f"mpi {used} -> {running.launcher}")
        return list(dict.fromkeys(changes))

    def _damage(self, receipt: Receipt) -> list[str]:
        present = self.context.installed[receipt.package]
        if present[0].version != receipt.facts["package.installed"]:
            return [f"{receipt.package} {present[0].version} has taken its place"]
        if present[0].version != receipt.version and not same_version(
            present[0].version, receipt.version
        ):
            return [f"{receipt.package} {present[0].version} was installed for {receipt.version}"]
        if len([found for found in present if found.info.parent == present[0].info.parent]) > 1:
            return [f"{receipt.package} is installed twice"]
        lost = [
            f"{folder} is gone"
            for folder in receipt.facts.get("host_dirs", "").split(":")
            if folder and not os.path.isdir(folder)
        ]
        return (
            receipt.damage(self.context.target, thorough=self.context.options.command == "verify")
            + lost
        )

    def _dependency_versions(self, receipt: Receipt) -> dict[str, str]:
        installed = self.context.installed
        return {
            name: installed[name][0].version for name in receipt.dependencies if name in installed
        }

    def _unmet_dependencies(self, receipt: Receipt) -> list[str]:
        requirements = [*receipt.requirements, *self.identity().dependencies()]
        if self._dependency_versions(receipt) == receipt.dependencies and set(requirements) == set(
            receipt.requirements
        ):
            return []
        from installkit.target.dependencies import walk

        return list(
            map(
                str,
                walk(
                    requirements, self.context.target, self.context.installed, {}, self.fixed()
                ).unmet,
            )
        )

    def fixed(self) -> list[str]:
        """The packages that this step must never install or replace as a dependency."""
        return [self.identity().package, *(["torch"] if "torch" in self.identity().against else [])]

    def needs_toolchain(self) -> bool:
        try:
            drift = (
                None
                if self.unmet_condition() or self.context.options.command == "verify"
                else self.drift()
            )
            return bool(
                drift and drift.needs_wheel and not self._bundled() and not self._tries_prebuilt()
            )
        except (PrerequisiteError, Undecided):
            return "prebuilt_when" not in self.spec.options

    def _bundled(self) -> BuiltWheel | None:
        """A wheel that was built for this very install and carried here, so that no toolchain is needed."""
        wheel = next(
            (wheel for wheel in self.context.bundled if self.identity().suits(wheel)), None
        )
        if wheel and not wheel.is_whole():
            summary = f"{wheel.path} does not have the SHA-256 that its bundle states"
            raise failure(
                Finding("checksum-mismatch", "error", summary, (), "Copy the bundle again.")
            )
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
            if (drift := self.drift()) and drift.needs_wheel and self.context.target.writable:
                findings += obstacles_to_replacing(
                    self.context.target, self.context.installed, [self.identity().package]
                )
            if self.needs_toolchain():
                self.maker().check()
            elif self.context.options.offline and (drift := self.drift()) and drift.needs_wheel:
                supply = self.context.supply
                package, carried = self.identity().package, self._bundled()
                others = {
                    name: found for name, found in self.context.installed.items() if name != package
                }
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
        package, ops = (
            self.identity().package,
            self.receipt.facts.get("ops") if self.receipt else None,
        )
        present = self.context.installed.get(package)
        version = present[0].version if present else "is not installed"
        return f"{package} {version}" + (f" with {ops.replace(',', ', ')}" if ops else "")

    def converge(self) -> str | None:
        self.answers.pop("drift", None)  # an earlier step may have installed what was missing
        drift, receipt = self.drift(), self.receipt
        if not drift:
            assert receipt
            if failures := self._prove(receipt, skip_proven=True):
                drift = self._repair(receipt, failures)
        elif receipt and not drift.needs_wheel:
            self._install(None, receipt.facts)
        elif self._bundled() or not (self._tries_prebuilt() and self._install_prebuilt()):
            built = self._bundled() or self.maker().wheel()
            self._install(built.path, {**built.facts, "host_dirs": ":".join(built.host_dirs)})
            self.result.wheel = str(built.path)
        self.answers.pop("drift", None)
        self._installed_now = True
        learnt = (
            activation.synchronise(self.context.target, self.context.receipts)
            if self.context.target.writable
            else False
        )
        return drift.reason if drift else "recorded a setting for this host" if learnt else None

    def _repair(self, receipt: Receipt, failures: Sequence[Finding]) -> Drift:
        """A package whose own files are whole can fail for a dependency that has lost some."""
        context = self.context
        broken = integrity.incomplete(context.target, context.installed, receipt.dependencies)
        if not broken or not context.target.writable:
            raise StepError(failures[0].summary, failures)
        self._install_with(None, receipt.facts, broken)
        return Drift(f"files of {abbreviate(list(broken))} were missing", needs_wheel=False)

    def confirm(self, *, thorough: bool) -> None:
        self.answers.pop("drift", None)
        if drift := self.drift():
            raise self.undone(drift.reason)
        assert self.receipt
        raise_failures(self._prove(self.receipt, skip_proven=not thorough, again=True), StepError)

    def _install_prebuilt(self) -> bool:
        """Whether the index's own wheel was installed and passed the proofs."""
        mpi = self.context.active(MpiStep) if "mpi" in self.identity().against else None
        try:
            closure = self.context.supply.gather(
                self, [self._requirement()], {}, fixed=self.fixed()[1:]
            )
            self._install(closure.wheels[self.identity().package], mpi.record() if mpi else {})
        except TransientError:
            raise
        except StepError as error:
            self.announce(
                f"the prebuilt wheel will not do here, so it is built from source ({error})"
            )
            self._prebuilt_failed = True
            self.context.refresh(ground_moved=True)
            self.maker().check()
            return False
        return True

    def _install(self, wheel: Path | None, facts: Mapping[str, str]) -> None:
        context = self.context
        try:
            self._install_with(wheel, facts, {})
        except _Unproven as error:
            broken = integrity.incomplete(context.target, context.installed, error.dependencies)
            if not broken:
                raise
            self.announce(
                f"files of {abbreviate(list(broken))} are missing, so it is installed again too"
            )
            self._install_with(wheel, facts, broken)

    def _install_with(
        self, wheel: Path | None, facts: Mapping[str, str], reinstalled: Mapping[str, str]
    ) -> None:
        from installkit.target.dependencies import check_requirements
        from installkit.target.wheels import wheel_metadata

        context, identity, old = self.context, self.identity(), self.receipt
        declared = (
            requirements_in(wheel_metadata(wheel)) if wheel else old.requirements if old else []
        )
        requirements = [
            *dict.fromkeys(
                [*(line for line in declared if "extra ==" not in line), *identity.dependencies()]
            )
        ]
        check_requirements(requirements, wheel.name if wheel else identity.package)
        usable = {
            name: found for name, found in context.installed.items() if name not in reinstalled
        }
        pins = [f"{name}=={version}" for name, version in reinstalled.items()]
        closure = context.supply.gather(self, [*requirements, *pins], usable, fixed=self.fixed())
        receipt = self._new_receipt(facts)
        receipt.requirements, receipt.dependencies = requirements, closure.versions
        if names := [*([identity.package] if wheel else []), *closure.wheels]:
            self.say(f"installing {abbreviate(names, 6)}")
        wheels = [*closure.wheels.values(), *([wheel] if wheel else [])]
        rewritten = self._relocated_files(names)
        try:
            with transaction(
                context.target, wheels, [identity.package], rewritten=rewritten, warn=context.note
            ) as placed:
                context.inspect_again()
                if wheel:
                    receipt.facts["package.installed"] = wheel.name.split("-")[1]
                    receipt.record_files(context.target, placed[identity.package])
                else:
                    receipt.record_files(context.target, self._present_files(old))
                if failures := self._prove(receipt, added=list(closure.wheels)):
                    raise _Unproven(failures, list(receipt.dependencies))
                receipt.save(context.target)
        finally:
            context.inspect_again()

    def _new_receipt(self, facts: Mapping[str, str]) -> Receipt:
        context, identity = self.context, self.identity()
        imports = [
            proof
            for proof in self.spec.verify
            if proof.kind == "import" and identity.holds(proof.when)
        ]
        return Receipt(
            package=identity.package,
            version=identity.version,
            install_id=os.urandom(8).hex(),
            inputs=identity.inputs(),
            variables=identity.variables(),
            facts=dict(facts),
            exports=identity.exports(facts),
            recipe=reference_to(context.recipe),
            settings=changed_settings(context.recipe),
            modules=[identity.expand(proof.options) for proof in imports],
            python=str(context.target.python),
        )

    def _present_files(self, old: Receipt | None) -> list[Path]:
        if old and old.files:
            return files.named_paths(self.context.target, old.files)
        listed = ownership.listed_files(self.context.installed[self.identity().package][0])
        return sorted(path for path in listed if path.is_file() and not files.is_bytecode(path))

    def _relocated_files(self, replaced: Sequence[str]) -> dict[Path, bytes]:
        """Another recipe's package is left to that recipe, which keeps its receipt true."""
        context, receipt = self.context, self.receipt
        if not receipt or not (origin := receipt.moved_from(context.target)):
            return {}
        summary = f"This environment came from {origin}. Its `activate`, and scripts that pip wrote, still lead there"
        context.note(
            Finding("environment-moved", "warning", summary, (), "Use `python -m pip`, not `pip`.")
        )
        ours = [
            found[0]
            for name, found in context.installed.items()
            if name not in replaced and (name == receipt.package or name not in context.receipts)
            if found[0].installer == "installkit"
            and ownership.is_in_target(context.target, found[0])
        ]
        return relocated_files(context.target, ours)

    def _prove(
        self,
        receipt: Receipt,
        *,
        added: Sequence[str] = (),
        skip_proven: bool = False,
        again: bool = False,
    ) -> list[Finding]:
        target = self.context.target
        modules = [module for module in integrity.own_modules(receipt) if "." not in module]
        modules += [name.replace("-", "_") for name in added]
        if hiding := ownership.shadows(target, modules):
            summary = f"{hiding[0]} shadows the install; check PYTHONPATH and ~/.local"
            return [Finding("package-shadowed", "error", summary)]
        return self._prover(receipt).run(skip_proven=skip_proven, again=again)

    def _prover(self, receipt: Receipt | None) -> Prover:
        context, identity = self.context, self.identity()
        mpi = context.active(MpiStep) if "mpi" in identity.against else None
        if not receipt:
            return Prover(self, identity=identity, mpi=mpi.running() if mpi else None)
        shared = integrity.inspect_files(context.target, receipt).shared
        if shared:
            evidence = [f"{name} is {writer}'s copy" for name, writer in shared.items()]
            summary = f"{receipt.package} shares files with other packages"
            context.note(
                Finding(
                    "files-shared",
                    "warning",
                    summary,
                    evidence[:8],
                    "It is proven with their copies.",
                )
            )
        return Prover(
            self,
            identity=identity,
            subject=[
                receipt.install_id,
                self._dependency_versions(receipt),
                shared,
                ownership.earlier_sites(context.target),
            ],
            receipt=receipt,
            facts=receipt.facts,
            env=receipt.exports,
            mpi=mpi.running() if mpi else None,
        )

    def verify(self) -> None:
        identity, receipt = self.identity(), self.receipt
        remedy = "Run `installkit apply` with this recipe."
        if identity.package not in self.context.installed:
            raise failure(
                Finding(
                    "not-installed", "error", f"{identity.package} is not installed", (), remedy
                )
            )
        damage = self._damage(receipt) if receipt else []
        failures = self._prove(receipt) if receipt else self._prover(None).run()
        if damage:
            failures.insert(
                0, Finding("install-damaged", "error", abbreviate(damage, 3, "; "), (), remedy)
            )
        elif drift := self.drift():
            self.context.note(
                Finding(
                    "install-drifted",
                    "warning",
                    f"An apply would rebuild {identity.package}: {drift.reason}",
                )
            )
        raise_failures(failures, StepError)
