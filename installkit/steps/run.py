"""The general `run` step."""

from __future__ import annotations

from pathlib import Path

from installkit.diagnose.failures import diagnose_failure
from installkit.model import digest
from installkit.model.errors import StepError, TransientError
from installkit.steps.base import Step
from installkit.steps.verify.prover import Prover, raise_failures
from installkit.target import storage


class RunStep(Step):
    default_retries = 0

    @property
    def writes_target(self) -> bool:  # type: ignore[override]
        """Only to remember that it ran, when it has no `verify` to ask."""
        return not self._prover().proofs

    def _argv(self) -> list[str]:
        return [self.context.expand(word) for word in self.spec.options]

    def _prover(self) -> Prover:
        return Prover(self, env=self.context.settings(self.spec.env))

    def _record(self) -> Path:
        return (
            self.context.target.home
            / "runs"
            / f"{digest.of_data([self.context.recipe.name, self.spec.name])}.json"
        )

    def _definition(self) -> str:
        limits = [self.context.expand(text) for text in (self.spec.timeout, self.spec.retries)]
        return digest.of_data([self._argv(), self.context.settings(self.spec.env), limits])

    def survey(self) -> str | None:
        prover = self._prover()
        if prover.proofs:
            # An apply asks at the step's turn, since an earlier step may change the answer.
            return (
                self._unverified(prover)
                if self.context.changing or self.context.options.command == "plan"
                else None
            )
        record = storage.load(self._record())
        if record and record["definition"] == self._definition():
            return "forced" if self.context.options.force else None
        return "its definition changed" if record else "it has not run yet"

    def _unverified(self, prover: Prover) -> str | None:
        failed = prover.run(quietly=True)
        if not failed:
            prover.announce()
            return None
        self.result.proofs = []
        return f"verify failed: {failed[0].summary}"

    def describe(self) -> str:
        return "verified" if self.spec.verify else "it has already run"

    def converge(self) -> str | None:
        reason = self.result.reason if self.result.attempts > 1 else self.survey()
        if not reason:
            return None
        self.result.reason = reason
        argv, seconds = self._argv(), self.context.expand(self.spec.timeout)
        env = {**self.context.env, **self.context.settings(self.spec.env)}
        outcome = self.log.run(argv, env=env, timeout=float(seconds) if seconds else None)
        self.context.inspect_again()
        self.context.refresh(ground_moved=True)
        if not outcome.ok:
            summary = f"`{argv[0]}` {outcome.ending}" + (
                f" after {seconds} s" if outcome.status is None else ""
            )
            raise TransientError(summary, diagnose_failure(summary, outcome))
        prover = self._prover()
        raise_failures(prover.run(), TransientError)
        if not prover.proofs:
            storage.save(self._record(), {"definition": self._definition()})
        return reason

    def confirm(self, *, thorough: bool) -> None:
        if thorough and (failed := self._prover().run(again=True)):
            raise self.undone(failed[0].summary)

    def verify(self) -> None:
        raise_failures(self._prover().run(), StepError)
