"""Retries, with back-off, of the one kind of error that another attempt may cure."""

from __future__ import annotations

import errno
from collections.abc import Callable
from typing import TypeVar

from installkit.model.errors import StepError, TransientError, failure
from installkit.model.findings import Finding
from installkit.steps.base import Step

T = TypeVar("T")
FIRST_WAIT_SECONDS = 0.5
LONGEST_WAIT_SECONDS = 30


def with_retries(step: Step, action: Callable[[], T]) -> T:
    stated = step.context.expand(step.spec.retries)
    most = 1 + (int(stated) if stated else step.default_retries)
    step.result.attempts = max(step.result.attempts, 1)
    try:
        return _attempt(action)
    except TransientError as error:
        if most == 1:
            raise
        earlier: list[TransientError] = [error]

    import tenacity  # only now: most runs never retry, and it is slow to import

    def again() -> T:
        if earlier:
            raise earlier.pop()  # the attempt that has been made already
        step.result.attempts += 1
        return _attempt(action)

    def announce(state: tenacity.RetryCallState) -> None:
        assert state.outcome
        message = f"{state.outcome.exception()}; attempt {state.attempt_number + 1} of {most} in {state.upcoming_sleep:g} s"
        step.log.write(message)
        step.announce(message)

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(TransientError),
        stop=tenacity.stop_after_attempt(most),
        wait=tenacity.wait_exponential(multiplier=FIRST_WAIT_SECONDS, max=LONGEST_WAIT_SECONDS),
        before_sleep=announce,
        reraise=True,
    )
    return retrying(again)


def _attempt(action: Callable[[], T]) -> T:
    try:
        return action()
    except OSError as error:
        raise file_failure(error) from error


def file_failure(error: OSError) -> StepError:
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        remedy = "Free some space and apply again. INSTALLKIT_CACHE and TMPDIR move the work to another disk."
        return failure(
            Finding(
                "disk-or-tmp-full", "error", "The disk or your quota is full", [str(error)], remedy
            )
        )
    return failure(Finding("file-error", "error", str(error)))
