"""What the steps of one run share: the target, the host, the options and each other's facts."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from installkit.build import wheel_cache
from installkit.build.toolset import ambient_settings, without
from installkit.build.wheel_cache import BuiltWheel
from installkit.host.facts import Host
from installkit.host.resources import find_resources
from installkit.host.torch import Torch, find_torch
from installkit.model.events import Event, Listener
from installkit.model.findings import Finding
from installkit.model.secrets import redact
from installkit.recipe.conditions import Condition
from installkit.recipe.spec import Recipe, Settings
from installkit.recipe.spelling import upstream_prefixes
from installkit.recipe.template import expand
from installkit.steps.base import Step
from installkit.target import places
from installkit.target.distributions import Distribution, installed_in
from installkit.target.history import History
from installkit.target.interpreter import Target, inspect_target
from installkit.target.ownership import path_files
from installkit.target.receipts import Receipt, load_receipts

if TYPE_CHECKING:
    from installkit.steps.supply import Supply

S = TypeVar("S", bound=Step)


@dataclass(frozen=True)
class Options:
    command: str
    force: bool = False
    offline: bool = False
    wheelhouse: Path | None = None
    require_proofs: bool = False
    glibc: str = ""  # for a bundle: that of the hosts that it is for
    skip: Sequence[str] = ()  # for a bundle: the packages that those hosts have


class Context:
    def __init__(
        self,
        recipe: Recipe,
        target: Target,
        options: Options,
        listener: Listener | None,
        cleanup: contextlib.ExitStack,
    ) -> None:
        self.recipe = recipe
        self.target = target
        self.options = options
        self.cleanup = cleanup
        self.env = dict(os.environ)
        self.host = Host(target.search(self.env))
        self.history = History(target)
        self.steps: list[Step] = []
        self.findings: list[Finding] = []
        self.changing = False  # every check has passed
        self.doomed = False  # the run will be refused, so trial builds would only delay the news
        self.epoch = 0
        self._path_files = path_files(target)
        self._listener = listener
        self._emitting = threading.RLock()
        self._by_type: dict[type, list[Step]] = {}

    def refresh(self, *, ground_moved: bool = False) -> None:
        """Forget what is installed; with `ground_moved`, also the host's facts and every choice made from them."""
        for name in ("installed", "receipts", "torch"):
            self.__dict__.pop(name, None)
        if ground_moved:
            self.__dict__.pop("supply", None)
            self.host = Host(self.target.search(self.env))
            self.epoch += 1

    def inspect_again(self) -> None:
        """Forget what is installed. A .pth file that came or went has changed where imports are found."""
        if (listed := path_files(self.target)) != self._path_files:
            self.target, self._path_files = inspect_target(self.target.python), listed
        self.refresh()

    @cached_property
    def installed(self) -> dict[str, list[Distribution]]:
        return installed_in(self.target.site_dirs)

    @cached_property
    def receipts(self) -> dict[str, Receipt]:
        return load_receipts(self.target)

    @cached_property
    def torch(self) -> Torch | None:
        return find_torch(self.host.search)

    @cached_property
    def supply(self) -> Supply:
        from installkit.steps.supply import (
            Supply,  # brings in the network and packaging, which take time to import
        )

        return Supply(self)

    @cached_property
    def scratch(self) -> Path:
        """For small things that last as long as the run."""
        return self.cleanup.enter_context(places.scratch(places.temporary_root()))

    @cached_property
    def clean_env(self) -> dict[str, str]:
        return without(self.env, ambient_settings(self.env, upstream_prefixes()))

    @cached_property
    def jobs(self) -> int:
        asked = self.env.get("MAX_JOBS", "")
        return int(asked) if asked.isdecimal() and int(asked) else find_resources().jobs

    def log_path(self, step: str) -> Path:
        if self.options.command not in ("apply", "verify", "bundle"):
            raise PermissionError("this command writes nothing")
        return self.history.new_log(step)

    def emit(self, kind: str, step: str | None, message: str) -> None:
        if self._listener:
            with self._emitting:
                self._listener(Event(kind, step, redact(message)))

    def note(self, *findings: Finding) -> None:
        self.findings += findings

    def all_of(self, kind: type[S]) -> list[S]:
        if kind not in self._by_type:
            self._by_type[kind] = [step for step in self.steps if isinstance(step, kind)]
        return self._by_type[kind]  # type: ignore[return-value]

    def active(self, kind: type[S]) -> S | None:
        """The first step of this kind whose conditions hold."""
        return next((step for step in self.all_of(kind) if not step.unmet_condition()), None)

    def look_up(self, name: str) -> str:
        if name in self.recipe.vars:
            return self.recipe.vars[name]
        from installkit.steps.facts import fact  # it imports every step, and they import this

        return fact(self, name)

    def expand(self, text: str) -> str:
        return expand(text, self.look_up)

    def holds(self, conditions: Iterable[Condition]) -> bool:
        return all(condition.holds(self.look_up) for condition in conditions)

    def settings(self, blocks: Sequence[Settings]) -> dict[str, str]:
        chosen = {
            name: text
            for block in blocks
            if self.holds(block.when)
            for name, text in block.values.items()
        }
        return {str(name): self.expand(text) for name, text in chosen.items()}

    @cached_property
    def bundled(self) -> list[BuiltWheel]:
        return [] if self.options.force else wheel_cache.bundled(self.options.wheelhouse)

    def precedents(self) -> list[Mapping[str, str]]:
        """How this recipe's packages were built before, here or else for the wheelhouse: `auto` stays with that."""
        from installkit.steps.build_identity import package_of

        found: list[Mapping[str, str]] = []
        for name in (
            package_of(self, step.spec)[0] for step in self.steps if step.spec.kind == "build"
        ):
            carried = [wheel.facts for wheel in self.bundled if wheel.key["package"] == name]
            found += [self.receipts[name].facts] if name in self.receipts else carried[:1]
        return found

    def recorded(self, fact: str) -> list[str]:
        return [facts[fact] for facts in self.precedents() if fact in facts]

    def wants_toolchain(self) -> bool:
        """A working install needs no compiler, so a compute node without one still converges."""
        builds = [step for step in self.steps if step.spec.kind == "build"]
        return (
            not builds
            or self.options.command == "doctor"
            or any(step.needs_toolchain() for step in builds)
        )
