"""Carry out a plan. After a step that changes the facts, the rest is planned again."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from installkit.cache import storage
from installkit.commands.plan import describe, raise_unmet
from installkit.commands.proofs import (
    announce,
    remember_proofs,
    run_proofs,
    subject_of,
    why_run_is_due,
)
from installkit.commands.session import Session
from installkit.commands.verify import confirm
from installkit.commands.whole_plan import is_unresolved, with_resolved
from installkit.core.errors import InstallkitError, StepError, TransientError, refusal
from installkit.core.file_locks import locked
from installkit.core.findings import Finding
from installkit.core.wording import abbreviate
from installkit.diagnose.failures import diagnose_failure
from installkit.diagnose.findings import error
from installkit.environment import activation, recovery
from installkit.environment.distributions import canonical
from installkit.environment.interpreter import (
    create_venv,
    forget_unfinished_venv,
    inspect_target,
    read_only,
    venv_is_ready,
)
from installkit.environment.requested import load_requested, save_requested
from installkit.environment.snapshot import Snapshot
from installkit.planning.agenda import Agenda, make_agenda
from installkit.planning.lazy import Undecided
from installkit.planning.model import Plan, PlannedStep
from installkit.planning.planner import make_plan
from installkit.planning.runs import definition, has_proofs
from installkit.recipe.steps import RunStep

if TYPE_CHECKING:
    from installkit.commands.install_step import Installer


class ApplyRun:
    """One apply: the current plan of the steps that are left, and the target's lock."""

    def __init__(self, session: Session) -> None:
        self._session, self._output = session, session.output
        self._snapshot = session.snapshot()
        self._agenda = make_agenda(session.recipe)
        self._done = 0
        self._has_lock = False
        self._plan: Plan | None = None
        self._together: list[str] = []  # the steps that last shared a transaction
        self._goes_singly = False

    def run(self) -> tuple[Agenda, Snapshot]:
        """Return the steps as they were resolved, and the target as it has become."""
        target = self._snapshot.target
        if os.path.exists(target.home):
            self._lock()
        if recovery.interrupted(target):  # and it is not ours to recover
            raise refusal(read_only(target))
        if any(map(is_unresolved, self._agenda.tasks)):
            if objections := self._session.objections_to(self._snapshot):
                raise refusal(*objections)
            self._resolve_before_commands()
        if self._current_plan().changes:
            self._lock()
        if self._snapshot.target.created_from:
            self._output.report.changed = True
            self._output.emit("progress", None, f"creating {target.prefix}")
            self._start_afresh(self._session.snapshot(create_venv(self._snapshot.target)))
        while self._done < len(self._agenda.tasks):
            while is_unresolved(task := self._agenda.tasks[self._done]):
                self._plan_again()
                self._agenda = with_resolved(task, self._agenda, self._session, self._snapshot)
            if task.name not in self._together and not self._run_steps_together():
                self._run_step(task.name)
            self._done += 1
        self._remember_named()
        if self._output.report.changed:
            from installkit.requirements.uv_sync import sync_findings  # slow to import

            confirm(self._agenda, self._snapshot.again(), self._session, self._together)
            self._output.note(*sync_findings(self._snapshot))
        return self._agenda, self._snapshot

    def _resolve_before_commands(self) -> None:
        """Resolve the first `pip` step, unless a command comes first, which may write its files."""
        for task in self._agenda.tasks:
            if isinstance(task.step, RunStep):
                return
            if is_unresolved(task):
                self._agenda = with_resolved(task, self._agenda, self._session, self._snapshot)
                return

    def _remember_named(self) -> None:
        """Note that the user has asked for these packages, so that none counts as a leftover."""
        for resolution in self._agenda.resolutions.values() if self._has_lock else ():
            from installkit.environment.markers import readable  # slow to import

            target, as_of = self._snapshot.target, resolution.index_options.as_of
            extras = {canonical(one.name): one.extras for one in readable(resolution.requirements)}
            requested = load_requested(target).with_named(extras)
            if as_of:
                dates = {**requested.dates, **dict.fromkeys(extras, as_of)}
                requested = replace(requested, dates=dates)
            if resolution.stated_overrides:
                requested = replace(requested, overrides=list(resolution.stated_overrides))
            save_requested(target, requested)

    def _with_options(self, **changes: Any) -> None:
        self._session = replace(self._session, options=replace(self._session.options, **changes))

    def _current_plan(self) -> Plan:
        """Return the plan of the steps that are left. A new one is refused if any is unmet."""
        if self._plan:
            return self._plan
        session, target = self._session, self._snapshot.target
        self._output.emit("progress", None, "checking")
        plan = make_plan(
            self._agenda, self._snapshot, session.options, session.services, start=self._done
        )
        for planned in plan.remaining:
            if planned.problems:
                self._output.finish(planned.name, "failed", planned.reason)
        objections = session.objections_to(self._snapshot)
        if not objections and plan.changes and not target.writable:
            objections.append(read_only(target))
        raise_unmet(plan, objections, session)
        self._plan = plan
        return plan

    def _next_step(self) -> PlannedStep:
        return self._current_plan().steps[self._done]

    def _plan_again(self) -> None:
        self._snapshot, self._plan = self._snapshot.again(), None

    def _start_afresh(self, snapshot: Snapshot) -> None:
        self._snapshot, self._plan = snapshot, None
        self._session.services.start_afresh(snapshot.target)

    def _installer(self) -> Installer:
        from installkit.commands.install_step import Installer  # slow to import

        snapshot = self._snapshot.overriding(self._agenda.overrides)
        return Installer(self._agenda, self._current_plan(), snapshot, self._session)

    def _install(self, steps: Sequence[PlannedStep]) -> None:
        self._lock()
        self._installer().install(steps)
        built = [planned.build.package for planned in steps if planned.build]
        self._with_options(just_built=[*self._session.options.just_built, *built])
        self._plan_again()
        activation.synchronise(self._snapshot.target, self._snapshot.receipts)

    def _run_steps_together(self) -> bool:
        """Install several steps at once: those that must move together, or else that are ready."""
        plan = self._current_plan()
        inseparable = plan.moving_together(self._done)
        steps = inseparable or ([] if self._goes_singly else plan.ready_together(self._done))
        if len(steps) < 2 or steps[0].name != self._next_step().name or not self._has_lock:
            return False
        try:
            with self._output.turn(steps[0].name, fails_step=bool(inseparable)):
                for planned in steps:
                    self._output.emit("started", planned.name, "")
                    describe(planned, self._snapshot, self._session)
                self._install(steps)
        except InstallkitError:
            if inseparable:
                raise
            # Singly, a fault stays with its step, and the steps before it are kept.
            self._output.emit("notice", None, "that failed; installing them one at a time")
            self._goes_singly = True
            self._plan_again()
            for planned in steps:
                self._output.results[planned.name].proofs = []
            return False
        self._output.report.changed = True
        self._together = [planned.name for planned in steps]
        for planned in steps:
            if planned.build:
                announce(planned.name, self._output.results[planned.name].proofs, self._session)
            self._output.finish(planned.name, "changed", planned.reason)
        return True

    def _run_step(self, name: str) -> None:
        if isinstance(self._next_step().step, RunStep) and self._next_step().status != "skipped":
            self._lock()
        if self._next_step().is_open and self._current_plan().start != self._done:
            self._plan_again()
        while self._next_step().provision or (self._next_step().is_open and self._provider()):
            self._fetch_provision()
        planned = self._next_step()
        if planned.status == "skipped":
            self._output.finish(name, "skipped", planned.reason)
            return
        with self._output.turn(name):
            self._output.emit("started", name, "")
            try:
                reason = self._carry_out(planned)
            except Undecided as why:
                raise refusal(error("prerequisite-unmet", f"{name} cannot go on: {why}")) from None
        self._output.report.changed |= bool(reason)
        if reason:
            self._output.finish(name, "changed", reason)
        else:
            self._output.finish(
                name, "ok", "verified" if planned.status == "unknown" else planned.reason
            )

    def _provider(self) -> PlannedStep | None:
        return next(
            (planned for planned in self._current_plan().remaining if planned.provision), None
        )

    def _fetch_provision(self) -> None:
        from installkit.planning.provisions import fetch

        planned = self._provider()
        assert planned and planned.provision
        services = self._session.services.looking_in(planned.index_options)
        name, provision = planned.name, planned.provision
        with self._output.turn(name):
            reporter = services.reporter(name)
            services.retrying(name, lambda: fetch(provision, self._snapshot, services, reporter))
        self._output.report.changed |= bool(provision.folder)
        self._plan_again()

    def _carry_out(self, planned: PlannedStep) -> str | None:
        """Return why the target changed, if it did."""
        if isinstance(planned.step, RunStep):
            return self._run_command(planned, planned.step)
        if planned.is_open:
            raise Undecided(planned.reason)
        describe(planned, self._snapshot, self._session)
        if planned.status == "ok":
            return self._prove(planned) if planned.build else None
        from installkit.commands.install_step import Unproven  # slow to import

        try:
            self._install([planned])
        except Unproven as failure:
            if not planned.origin.is_foreign:
                raise
            return self._build_from_source(planned, failure)
        return planned.reason

    def _build_from_source(self, planned: PlannedStep, failure: StepError) -> str | None:
        assert planned.build
        notice = f"the prebuilt wheel will not do here, so it is built from source ({failure})"
        self._output.reporter(planned.name).notice(notice)
        self._with_options(from_source=[*self._session.options.from_source, planned.build.package])
        self._plan_again()
        while self._provider():
            self._fetch_provision()
        return self._carry_out(self._next_step())

    def _prove(self, planned: PlannedStep) -> str | None:
        """Run the proofs that this kind of host has not passed yet."""
        assert planned.build
        snapshot, session = self._snapshot, self._session
        subject = subject_of(planned, self._current_plan(), snapshot)
        if failures := run_proofs(planned, subject, session, skip_proven=True):
            if not (repaired := self._installer().repair_dependencies(planned)):
                raise StepError(failures[0].summary, failures)
            self._plan_again()
            return f"files of {abbreviate(repaired)} were missing"
        remember_proofs(planned, snapshot.receipts[planned.build.package], session, only_new=True)
        if snapshot.target.writable and activation.synchronise(snapshot.target, snapshot.receipts):
            return "recorded a setting for this host"
        return None

    def _run_command(self, planned: PlannedStep, step: RunStep) -> str | None:
        session, plan, scope = self._session, self._current_plan(), planned.scope
        if planned.record:
            reason = planned.reason if planned.status == "would-change" else None
        elif has_proofs(step, scope) and scope.holds(step.when):
            reason = why_run_is_due(planned, plan, self._snapshot, session)
        else:
            raise Undecided(planned.reason)
        if not reason:
            return None
        argv, seconds = list(map(scope.expand, step.argv)), scope.seconds(step.timeout)
        env = {**session.env, **scope.settings(step.env)}

        def attempt() -> None:
            outcome = self._output.reporter(step.name).log.run(argv, env=env, timeout=seconds)
            self._start_afresh(self._snapshot.again())
            failures: list[Finding]
            if outcome.ok:
                failures = run_proofs(planned, subject_of(planned, plan, self._snapshot), session)
                summary = failures[0].summary if failures else ""
            else:
                summary = f"`{argv[0]}` {outcome.ending}"
                summary += f" after {seconds:g} s" if outcome.status is None else ""
                failures = diagnose_failure(summary, outcome)
            if failures:
                raise TransientError(summary, failures)

        session.services.retrying(step.name, attempt)
        if planned.record:
            storage.save(planned.record, {"definition": definition(step, scope)})
        return reason

    def _lock(self) -> None:
        """Hold the lock to the end. Its last holder may have done our work, or died in it."""
        output, before = self._output, self._snapshot
        target = before.target
        if self._has_lock or not target.writable:
            return
        self._has_lock = True
        waited = []

        def announce(message: str) -> None:
            waited.append(message)
            output.emit("notice", None, message)

        seen = (before.receipts, before.installed) if self._plan else None
        lock = locked(target.home / "lock", str(target.prefix), announce)
        self._session.cleanup.enter_context(lock)
        was_interrupted = recovery.interrupted(target)
        left = recovery.recover(target)
        output.note(*left)
        if was_interrupted:
            notice = "An earlier apply was stopped; what it was replacing has been put back"
            output.emit("notice", None, f"{notice}, apart from later changes" if left else notice)
            output.report.changed = True
        now = before.again() if waited or was_interrupted or seen else before
        if target.created_from and venv_is_ready(target):
            now = self._session.snapshot(inspect_target(target.python))
        if not now.target.created_from:
            forget_unfinished_venv(target)
        if waited or now.target != target or seen != (now.receipts, now.installed):
            self._start_afresh(now)
