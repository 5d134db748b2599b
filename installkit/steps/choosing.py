"""A step that picks part of the toolchain. It looks at the host only when something has to be built."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from installkit.model.errors import refusal
from installkit.model.findings import Finding
from installkit.steps.base import Step, ToFetch

if TYPE_CHECKING:
    from installkit.steps.provisions import Provision


class ChoosingStep(Step):
    writes_target = False
    place_fact = ""  # the fact that the step's path option pins
    place_option = "home"

    def chosen(self) -> object:
        raise NotImplementedError

    def fact(self, name: str) -> str:
        raise NotImplementedError

    def check(self) -> None:
        self.describe()

    def describe(self) -> str:
        if not self.context.wants_toolchain():
            return "not needed: nothing to build"
        try:
            return str(self.chosen())
        except ToFetch as promise:
            return str(promise)

    def provided(self, provision: Provision | None, lack: Finding) -> Path:
        """The cache folder with what the host lacks. Until every check has passed it is only promised."""
        from installkit.build import tools

        if not provision or self.named_place() or self.switch("provide", "yes") == "no":
            raise refusal(lack)
        hold = self.context.supply.hold
        if folder := tools.provided(provision.name, hold):
            return folder
        if obstacle := provision.obstacle():
            raise refusal(
                replace(
                    lack,
                    evidence=[
                        *lack.evidence,
                        f"installkit would fetch {provision.title}, but {obstacle}",
                    ],
                )
            )
        promise = f"will fetch {provision.title} into the cache ({provision.size})"
        if not self.context.changing:
            self.fetches = True
            remedy = (
                "Nothing outside the cache is touched. To refuse instead, use --set provide=no."
            )
            self.context.note(
                Finding(
                    "toolchain-provided",
                    "info",
                    f"{lack.summary}; {promise}",
                    lack.evidence,
                    remedy,
                )
            )
            raise ToFetch(promise)
        self.say(f"fetching {provision.title} ({provision.size})")
        return tools.provide(provision.name, provision.fill, self.announce, hold)

    def named_place(self) -> Path | None:
        """The path that the recipe or --set gave, which is then the only candidate."""
        place = self.option(self.place_option, "auto")
        return None if place == "auto" else Path(os.path.abspath(os.path.expanduser(place)))
