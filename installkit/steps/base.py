"""What the executor asks of a step."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from installkit.model.errors import PrerequisiteError, StepError, failure
from installkit.model.findings import Finding
from installkit.model.report import StepResult
from installkit.process.log import Log
from installkit.recipe.shapes import yes_or_no
from installkit.recipe.spec import StepSpec

if TYPE_CHECKING:
    from installkit.steps.context import Context

T = TypeVar("T")
S = TypeVar("S", bound="Step")


class Undecided(Exception):
    """The answer depends on something that an earlier step has yet to fetch or install."""


class ToFetch(Undecided):
    """The step's choice is something that it will download once every check has passed."""


def settled(method: Callable[[S], T]) -> Callable[[S], T]:
    """Work an answer or a refusal out once, until the context says that the ground has moved."""

    @functools.wraps(method)
    def once(step: S) -> T:
        with step.locks.setdefault(method.__name__, threading.RLock()):
            epoch, answer, refused = step.answers.get(method.__name__, (None, None, None))
            if epoch != step.context.epoch:
                answer, refused = None, None
                try:
                    answer = method(step)
                except PrerequisiteError as error:
                    refused = error
                step.answers[method.__name__] = (step.context.epoch, answer, refused)
            if refused:
                raise refused
            return answer  # type: ignore[no-any-return]

    return once


class Step:
    default_retries = 3
    writes_target = True
    fetches = False  # later steps must be checked again after this one

    def __init__(self, spec: StepSpec, context: Context) -> None:
        self.spec = spec
        self.context = context
        self.result = StepResult(spec.name)
        self.log = Log(functools.partial(context.log_path, spec.name), self._relay)
        self.answers: dict[str, tuple[Any, Any, Any]] = {}
        self.locks: dict[str, Any] = {}
        self._deciding: set[int] = set()  # the threads that are evaluating its conditions

    def survey(self) -> str | None:
        """Why the target must change, if it must. Cheap: it runs on every apply."""
        return None

    def check(self) -> None:
        """Raise a PrerequisiteError for whatever would make `converge` fail. Changes nothing."""

    def describe(self) -> str:
        """What stands, for a step with nothing to change."""
        return ""

    def converge(self) -> str | None:
        """Change and prove. Returns why the target changed, if it did."""
        self.check()
        return None

    def verify(self) -> None:
        """Run every proof, changing nothing."""

    def confirm(self, *, thorough: bool) -> None:
        """At the end of a run, raise unless the step still holds. `thorough`: a later step changed something."""

    def undone(self, reason: str) -> StepError:
        summary = f"The step '{self.spec.name}' no longer holds at the end of the run: {reason}"
        remedy = (
            "A later step, or another program, undid it. Reorder the steps, or make them agree."
        )
        return failure(Finding("step-undone", "error", summary, (), remedy))

    def needs_toolchain(self) -> bool:
        return False

    def unmet_condition(self) -> str | None:
        """A condition may use a fact that this very step supplies; the step then counts as active."""
        if not self.spec.when or self.is_deciding():
            return None
        self._deciding.add(threading.get_ident())
        try:
            return self._first_unmet()
        finally:
            self._deciding.discard(threading.get_ident())

    def is_deciding(self) -> bool:
        return threading.get_ident() in self._deciding

    def _first_unmet(self) -> str | None:
        return next(
            (
                str(condition)
                for condition in self.spec.when
                if not condition.holds(self.context.look_up)
            ),
            None,
        )

    def option(self, key: str, default: str = "") -> str:
        return self.context.expand(self.spec.options.get(key, default))

    def switch(self, key: str, default: str) -> str:
        return yes_or_no(self.option(key, default))

    def say(self, message: str) -> None:
        self.context.emit("progress", self.spec.name, message)

    def announce(self, message: str) -> None:
        self.context.emit("notice", self.spec.name, message)

    def note_choice(self, picked: object, passed_over: Sequence[str]) -> None:
        self.log.write("\n".join([f"picked {picked}", *passed_over]))
        if passed_over:
            self.context.note(Finding("toolchain-choice", "info", f"Picked {picked}", passed_over))

    def _relay(self, text: str) -> None:
        self.context.emit("output", self.spec.name, text.rstrip("\n"))
