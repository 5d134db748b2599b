"""Where a run's packages come from."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from packaging.requirements import Requirement

from installkit.model.errors import PrerequisiteError, refusal
from installkit.model.wording import abbreviate, size
from installkit.steps.base import Step
from installkit.target import places
from installkit.target.dependencies import Closure, Installed, resolve
from installkit.target.distributions import canonical
from installkit.target.index import Index, Offer
from installkit.target.leases import Hold, Leases, no_hold
from installkit.target.pip_config import pip_settings
from installkit.target.wheels import Wheels, not_in_wheelhouse

if TYPE_CHECKING:
    from installkit.steps.context import Context


class Supply:
    def __init__(self, context: Context) -> None:
        self._context = context
        settings = pip_settings(context.env, context.target.prefix)
        self.index = Index(settings, context.options.wheelhouse, context.options.offline)
        writes = context.options.command not in ("plan", "doctor")
        self.hold: Hold = Leases(context.cleanup).hold if writes else no_hold
        self.wheels = Wheels(context.target, self.index, settings, context.options.glibc, self.hold)

    @cached_property
    def downloads(self) -> Path:
        return self._context.cleanup.enter_context(places.big_scratch())

    def gather(
        self,
        step: Step,
        requirements: Sequence[str],
        installed: Installed,
        *,
        fixed: Sequence[str] = (),
        given: dict[str, Path] | None = None,
        index_url: str = "",
    ) -> Closure:
        """The wheels that `installed` lacks for these requirements."""

        def fetch(wanted: Sequence[Requirement]) -> dict[str, Path]:
            if remote := [
                requirement.name for requirement in wanted if not self.wheels.at_hand(requirement)
            ]:
                step.say(f"fetching {abbreviate(remote, 5)}")
            return self.wheels.fetch(wanted, self.downloads, step.log, index_url)

        return resolve(requirements, self._context.target, installed, fetch, fixed, given)

    def shortfall(
        self,
        requirements: Sequence[str],
        installed: Installed,
        fixed: Sequence[str] = (),
        given: dict[str, Path] | None = None,
    ) -> list[str]:
        """What is neither installed nor in the wheelhouse or the cache. Fetches nothing."""
        return list(map(str, self.at_hand(requirements, installed, fixed, given).unmet))

    def at_hand(
        self,
        requirements: Sequence[str],
        installed: Installed,
        fixed: Sequence[str] = (),
        given: dict[str, Path] | None = None,
    ) -> Closure:
        """As much of what `gather` returns as needs no fetching."""

        def find(wanted: Sequence[Requirement]) -> dict[str, Path]:
            return {canonical(r.name): path for r in wanted if (path := self.wheels.at_hand(r))}

        return resolve(requirements, self._context.target, installed, find, fixed, given)

    def lacking(self, missing: Sequence[str]) -> PrerequisiteError:
        return refusal(not_in_wheelhouse(list(dict.fromkeys(missing)), self.index))


def download_progress(step: Step, offer: Offer) -> Callable[[int], None]:
    """Reports each tenth of the file, or each 50 MB when its size is unknown."""
    stride = max(offer.size // 10, 10_000_000) if offer.size else 50_000_000
    reported = -1

    def report(count: int) -> None:
        nonlocal reported
        if count // stride > reported:
            reported = count // stride
            done = f": {size(count)}" if reported else ""
            step.say(
                f"downloading {offer.filename}{done}{f' of {size(offer.size)}' if offer.size and done else ''}"
            )

    return report
