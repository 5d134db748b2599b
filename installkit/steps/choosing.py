"""A step that picks part of the toolchain. It looks at the host only when something has to be built."""

from __future__ import annotations

import os
from pathlib import Path

from installkit.steps.base import Step


class ChoosingStep(Step):
    writes_target = False
    place_fact = ""  # the fact that the step's path option pins
    place_option = "home"

    def chosen(self) -> object:
        raise NotImplementedError

    def fact(self, name: str) -> str:
        raise NotImplementedError

    def check(self) -> None:
        if self.context.wants_toolchain():
            self.chosen()

    def describe(self) -> str:
        return str(self.chosen()) if self.context.wants_toolchain() else "not needed: nothing to build"

    def named_place(self) -> Path | None:
        """The path that the recipe or --set gave, which is then the only candidate."""
        place = self.option(self.place_option, "auto")
        return None if place == "auto" else Path(os.path.abspath(os.path.expanduser(place)))
