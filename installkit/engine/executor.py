"""Run a recipe's steps in order: every check before any change."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from installkit.engine.retry import with_retries
from installkit.model.errors import InstallkitError, PrerequisiteError, StepError, refusal
from installkit.model.findings import Finding, errors
from installkit.model.report import Report, StepStatus
from installkit.model.secrets import redact
from installkit.process.parallel import run_parallel
from installkit.steps.base import Step, Undecided
from installkit.steps.context import Context
from installkit.steps.kinds import KINDS
from installkit.target import recovery
from installkit.target.interpreter import (
    create_venv,
    forget_unfinished_venv,
    inspect_target,
    objections_to,
    read_only,
    venv_is_ready,
)
from installkit.target.locks import locked


class Executor:
    def __init__(self, context: Context, report: Report) -> None:
        self._context, self._report = context, report
        self._steps = context.steps = [
            KINDS[spec.kind](spec, context) for spec in context.recipe.steps
        ]
        self._pending: dict[Step, str] = {}
        self._undecided: dict[Step, str] = {}
        self._sound: set[Step] = set()  # surveyed and checked, with nothing amiss
        self._holding_lock = False
        report.steps = [step.result for step in self._steps]

    def plan(self) -> None:
        if recovery.interrupted(self._context.target):
            summary = "An apply is under way or was killed; the next one first puts back what it was replacing"
            self._context.note(Finding("apply-interrupted", "warning", summary))
        try:
            self._assess(self._steps)
        finally:
            self._report.changed = bool(self._pending or self._context.target.created_from)
            for step in self._steps:
                if step.result.status == "not-run":
                    self._foretell(step)

    def _foretell(self, step: Step) -> None:
        with contextlib.suppress(InstallkitError):
            try:
                if step in self._pending:
                    self._finish(step, "would-change", self._pending[step])
                elif step in self._undecided:
                    self._finish(step, "unknown", self._undecided[step])
                elif unmet := step.unmet_condition():
                    self._finish(step, "skipped", f"not {unmet}")
                elif step in self._sound:
                    self._finish(step, "ok", step.describe())
                else:
                    self._finish(step, "unknown", "an earlier step failed")
            except Undecided as why:
                self._finish(step, "unknown", str(why))

    def apply(self) -> None:
        context = self._context
        if os.path.exists(context.target.home):
            self._lock()
        if recovery.interrupted(context.target):  # it is not ours to recover
            raise refusal(read_only(context.target))
        self._assess(self._steps)
        if self._pending or context.target.created_from:
            self._lock()
        context.changing = True
        if context.target.created_from:
            self._create_venv()
        elif any(step.fetches for step in self._steps):
            context.refresh(ground_moved=True)
        for number, step in enumerate(self._steps):
            self._take_turn(step, self._converge)
            if step.fetches:  # what was checked against a promise is checked against the fact
                self._assess(self._steps[number + 1 :])
        if self._report.changed:
            self._confirm()
        self._insist_on_proofs()

    def _confirm(self) -> None:
        """A run succeeds only if every step still holds at its end."""
        self._context.inspect_again()
        for number, step in enumerate(self._steps):
            if step.result.status == "skipped":
                continue
            try:
                with self._timed(step):
                    step.confirm(
                        thorough=any(
                            later.result.status == "changed" for later in self._steps[number + 1 :]
                        )
                    )
            except InstallkitError as error:
                self._finish(step, "failed", str(error))
                raise

    def _converge(self, step: Step) -> tuple[StepStatus, str]:
        if step.spec.kind == "run" or with_retries(step, step.survey):
            self._lock()
        if reason := with_retries(step, step.converge):
            self._report.changed = True
            return "changed", reason
        if step.result.attempts == 1:
            step.result.attempts = 0
        return "ok", step.describe()

    def verify(self) -> None:
        context = self._context
        if context.target.created_from:
            raise refusal(
                Finding(
                    "not-installed", "error", f"There is no environment at {context.target.prefix}"
                )
            )
        failures = []
        for step in self._steps:
            try:
                self._take_turn(step, self._verify)
            except StepError as error:
                failures.append(error)
        if failures:
            raise StepError(
                str(failures[0]),
                [finding for error in failures for finding in error.report.findings],
            )
        self._insist_on_proofs()

    @staticmethod
    def _verify(step: Step) -> tuple[StepStatus, str]:
        step.result.attempts = 1
        step.verify()
        return "ok", step.describe()

    def _take_turn(self, step: Step, action: Callable[[Step], tuple[StepStatus, str]]) -> None:
        try:
            with self._timed(step):
                if unmet := step.unmet_condition():
                    status: StepStatus = "skipped"
                    reason = f"not {unmet}"
                else:
                    self._context.emit("started", step.spec.name, "")
                    status, reason = action(step)
        except Undecided as why:
            error = refusal(
                Finding("prerequisite-unmet", "error", f"{step.spec.name} cannot go on: {why}")
            )
            self._finish(step, "failed", str(error))
            raise error from None
        except InstallkitError as error:
            self._finish(step, "failed", str(error))
            raise
        except BaseException:
            step.result.status, step.result.reason = "failed", "interrupted"
            raise
        self._finish(step, status, reason)

    def _assess(self, steps: Sequence[Step]) -> None:
        """Survey in order, then check side by side. Raises one error for all that is unmet."""
        context = self._context
        context.emit("progress", None, "checking")
        self._pending.clear()
        raised: dict[Step, list[InstallkitError]] = {step: [] for step in steps}

        def attempt(step: Step, action: Callable[[], object]) -> None:
            try:
                with self._timed(step):
                    if not step.unmet_condition():
                        action() if step.spec.kind == "run" else with_retries(step, action)
            except Undecided as why:
                self._undecided[step] = str(why)
            except InstallkitError as error:
                raised[step].append(error)
            step.result.attempts = step.result.attempts if step.result.attempts > 1 else 0

        def survey(step: Step) -> None:
            if reason := step.survey():
                self._pending[step] = reason
            self._sound.add(step)

        for step in steps:
            if context.changing and step.spec.kind == "run":
                continue  # it is asked at its turn
            attempt(step, partial(survey, step))
            context.doomed |= bool(raised[step]) and context.options.command != "doctor"
            if raised[step] and not isinstance(raised[step][0], PrerequisiteError):
                break  # the network is down, and every later step would wait for it again
        else:
            checked = [step for step in steps if step.spec.kind != "run"]
            jobs = [partial(attempt, step, step.check) for step in checked]
            run_parallel(jobs) if context.wants_toolchain() else [job() for job in jobs]
        self._sound -= {step for step in steps if raised[step]}
        self._refuse(raised)

    def _refuse(self, raised: dict[Step, list[InstallkitError]]) -> None:
        context = self._context
        findings = objections_to(context.target, context.recipe.name)
        writes = context.target.created_from or any(step.writes_target for step in self._pending)
        if not findings and writes and not context.target.writable:
            if context.options.command == "apply":
                findings.append(read_only(context.target))
            else:
                context.note(
                    Finding("target-read-only", "warning", read_only(context.target).summary)
                )
        for step, its_errors in raised.items():
            # A step that only passes on an earlier step's refusal has not failed.
            own = [
                finding
                for error in its_errors
                for finding in error.report.findings
                if finding not in findings
            ]
            if errors(own):
                self._finish(step, "failed", errors(own)[0].summary)
            findings += own
        if errors(findings):
            failed = any(
                isinstance(error, StepError)
                for its_errors in raised.values()
                for error in its_errors
            )
            raise StepError(errors(findings)[0].summary, findings) if failed else refusal(*findings)

    def _lock(self) -> None:
        """Held to the end of the run. Whoever held it before may have done our work, or died in the middle of it."""
        context = self._context
        if self._holding_lock or not context.target.writable:
            return
        self._holding_lock = True
        waited = []

        def announce(message: str) -> None:
            waited.append(message)
            context.emit("notice", None, message)

        before = context.receipts, context.installed
        context.cleanup.enter_context(
            locked(context.target.home / "lock", str(context.target.prefix), announce)
        )
        interrupted = recovery.interrupted(context.target)
        left = recovery.recover(context.target)
        context.note(*left)
        if interrupted:
            but = ", apart from what has been changed since" if left else ""
            context.emit(
                "notice",
                None,
                f"An earlier apply was stopped; what it was replacing has been put back{but}",
            )
            self._report.changed = True
        if context.target.created_from and venv_is_ready(context.target):
            context.target = inspect_target(context.target.python)
        if not context.target.created_from:
            forget_unfinished_venv(context.target)
            context.inspect_again()
        context.refresh()
        if waited or before != (context.receipts, context.installed):
            context.refresh(ground_moved=True)

    def _create_venv(self) -> None:
        context = self._context
        self._report.changed = True
        context.emit("progress", None, f"creating {context.target.prefix}")
        context.target = create_venv(context.target)
        context.refresh(ground_moved=True)

    def _insist_on_proofs(self) -> None:
        deferred = [
            f"{p.name}: {p.reason}"
            for step in self._report.steps
            for p in step.proofs
            if p.status == "deferred"
        ]
        if deferred and self._context.options.require_proofs:
            remedy = "Run this on a host that can run them, or leave out --require-proofs."
            raise refusal(
                Finding(
                    "proof-deferred",
                    "error",
                    "A proof could not run on this host",
                    deferred,
                    remedy,
                )
            )

    @contextlib.contextmanager
    def _timed(self, step: Step) -> Iterator[None]:
        start = time.monotonic()
        try:
            yield
        finally:
            step.result.seconds += time.monotonic() - start
            step.result.log = str(step.log.path) if step.log.path else None

    def _finish(self, step: Step, status: StepStatus, reason: str) -> None:
        step.result.status, step.result.reason = status, redact(reason) or None
        self._context.emit(status, step.spec.name, reason)
