"""Decide which steps each `with` applies to.

A variable that is fixed to one value has it in the whole recipe. One that is fixed to several is
scoped: each value gets an internal name, and each include's steps are rewritten to use their own.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import field, replace
from typing import Any

from installkit.core import digest
from installkit.core.records import dataclass
from installkit.core.secrets import is_secret_name
from installkit.recipe.conditions import Condition
from installkit.recipe.names import Uses
from installkit.recipe.problems import Problems, Where
from installkit.recipe.recipe import Variable
from installkit.recipe.stated import Keys, StatedStep
from installkit.recipe.template import expand, references, rename
from installkit.recipe.values import Text, text_at


@dataclass(eq=False)
class Include:
    """One place where a file is included, or the recipe itself."""

    file: str  # its real path
    parent: Include | None = None
    when: tuple[Condition, ...] = ()
    given: Mapping[Text, Text] = field(default_factory=dict)  # its own `with`
    changes: Keys = field(default_factory=dict)  # its `env` and `source`, for its build steps
    declares: Sequence[str] = ()  # the file's own `vars`

    def lineage(self) -> list[Include]:
        """Return the includes that lead here, outermost first, ending in this one."""
        return [*self.parent.lineage(), self] if self.parent else [self]

    def all_changes(self) -> list[Keys]:
        """Return the changes that apply here, innermost first, so that the outermost wins."""
        return [include.changes for include in reversed(self.lineage()) if include.changes]

    def bindings(self) -> dict[str, Text]:
        """Return the values that are fixed here. An outer `with` overrides an inner one."""
        own = {str(name): value for name, value in self.given.items()}
        return {**own, **self.parent.bindings()} if self.parent else own


@dataclass(frozen=True)
class _Copy:
    """A step as one include has it."""

    original: StatedStep
    step: StatedStep
    include: Include
    labels: Mapping[str, str]  # the scoped values that tell it from other copies
    changes: list[Keys]  # from every include that has this copy


class Scopes:
    """The fixed variables of a recipe, and its steps with each include's values."""

    def __init__(
        self, includes: Sequence[Include], values: Mapping[int, str], uses: Uses, problems: Problems
    ) -> None:
        """Work out which variables are scoped.

        `values` has the checked form of each value in a `with`, by the id of its text.
        """
        self._problems = problems
        self._templates = {id(text) for text, _, _ in uses.templates}
        self._condition_places = {id(condition): where for condition, where in uses.conditions}
        self._bindings = {include: _checked(include.bindings(), values) for include in includes}
        self._values: dict[str, dict[Text, None]] = {}
        for bindings in self._bindings.values():
            for name, value in bindings.items():
                self._values.setdefault(name, {})[value] = None
        self._scoped = {name for name, found in self._values.items() if len(found) > 1}
        self._split_files: set[str] = set()
        self._left_open: set[str] = set()
        self._rewritten: dict[int, list[Any]] = {}
        self._copies: list[_Copy] = []
        self._split_conflicting_files()
        self._check_overrides(values)

    def _own_bindings(self, include: Include) -> dict[str, Text]:
        """Return the fixed values that are meant for this file, not those that pass through it."""
        meant = {*include.given, *include.declares}
        return {name: value for name, value in self._bindings[include].items() if name in meant}

    def _split_conflicting_files(self) -> None:
        """Mark the files whose includes fix a variable to different values.

        Such includes stand alone: none takes a value from another.
        """
        by_file: dict[str, list[Include]] = {}
        for include in self._bindings:
            by_file.setdefault(include.file, []).append(include)
        for file, includes in by_file.items():
            stated = {pair for include in includes for pair in self._own_bindings(include).items()}
            names = {name for name, _ in stated}
            if len(names) < len(stated):
                self._split_files.add(file)
                for include in includes:
                    self._scoped |= names - self._bindings[include].keys()

    def _check_overrides(self, values: Mapping[int, str]) -> None:
        """Report an outer `with` that would make one include out of two that differ."""
        overridden: dict[tuple[Include, str], str] = {}
        for include in self._bindings:
            for name, text in include.given.items():
                outer = next(other for other in include.lineage() if name in other.given)
                value = values.get(id(text), text)
                if outer is not include and overridden.setdefault((outer, name), value) != value:
                    cause = f"'{name}' is ambiguous: the included file fixes it to several values"
                    advice = f"Remove it here, or change the one at {text.where}."
                    self._problems.add(outer.given[name].where, cause, advice)

    def shared(self) -> dict[str, Text]:
        """Return the variables that are fixed for the whole recipe."""
        names = [name for name in self._values if name not in self._scoped]
        return {name: next(iter(self._values[name])) for name in names}

    def internal(self) -> dict[str, str]:
        """Return each value of each scoped variable, by its internal name."""
        pairs = [(name, value) for name in sorted(self._scoped) for value in self._values[name]]
        return {_internal_name(name, value): str(value) for name, value in pairs}

    def settable(self, declared: Mapping[str, Variable]) -> dict[str, Variable]:
        """Return the variables that the user may set. Call it after `steps`."""
        fixed = self._values.keys() - self._left_open
        return {name: variable for name, variable in declared.items() if name not in fixed}

    def steps(self, placed: Sequence[tuple[StatedStep, Include]]) -> list[StatedStep]:
        """Return the steps in order. One that several includes have alike is there once."""
        used_by_file = self._scoped_names_by_file(placed)
        copies_of: dict[int, list[_Copy]] = {}
        for original, include in placed:
            step = replace(original, when=(*include.when, *original.when))
            changes = include.all_changes() if step.kind == "build" else []
            names = self._scoped_names([step, changes])
            if step.kind == "run":  # it may work on what the file's other steps have left
                names |= used_by_file[include.file]
            bindings = self._bindings[include]
            labels = {name: _label(name, bindings[name]) for name in names if name in bindings}
            if self._scoped:
                step, changes = self._rewrite([step, changes], include)
            others = copies_of.setdefault(id(original), [])
            # A copy with fewer conditions runs whenever this one would.
            alike = [o for o in others if o.labels == labels and {*o.step.when} <= {*step.when}]
            if alike:
                self._merge(alike[0], changes)
            else:
                others.append(_Copy(original, step, include, labels, changes))
                self._copies.append(others[-1])
        return [_final_step(copy, copies_of[id(copy.original)]) for copy in self._copies]

    def _merge(self, copy: _Copy, changes: Sequence[Keys]) -> None:
        first, second = _source(copy.changes), _source(changes)
        if first and second and first != second:
            cause = f"the step '{copy.step.name}' already has a source, at {first.where}"
            self._problems.add(second.where, cause, "Remove one of them.")
        copy.changes.extend([change for change in changes if change not in copy.changes])

    def _scoped_names_by_file(
        self, placed: Sequence[tuple[StatedStep, Include]]
    ) -> dict[str, set[str]]:
        found: dict[str, set[str]] = {}
        for step, include in placed:
            names = found.setdefault(include.file, set())
            names |= self._scoped_names(step) | (self._scoped & self._own_bindings(include).keys())
        return found

    def _scoped_names(self, part: object) -> set[str]:
        return self._scoped.intersection(self.names_in(part)) if self._scoped else set()

    def names_in(self, part: Any) -> Iterator[str]:
        """Yield the variables and facts that a step, or a part of one, uses."""
        if isinstance(part, Condition):
            yield from part.names
        elif id(part) in self._templates:
            yield from references(part)
        elif isinstance(part, StatedStep):
            yield from self.names_in(vars(part))
        elif isinstance(part, (dict, list, tuple)):
            for item in part.values() if isinstance(part, dict) else part:
                yield from self.names_in(item)

    def _rewrite(self, part: Any, include: Include) -> Any:
        """Return a step, or a part of one, with this include's names for scoped variables."""
        if isinstance(part, StatedStep):
            return replace(part, **self._rewrite(vars(part), include))
        if isinstance(part, dict):
            return {key: self._rewrite(item, include) for key, item in part.items()}
        if isinstance(part, (list, tuple)):
            return type(part)(self._rewrite(item, include) for item in part)
        if not self._scoped_names(part):
            return part
        is_condition = isinstance(part, Condition)
        where = self._condition_places[id(part)] if is_condition else part.where

        def name_here(name: str) -> str:
            return self._resolve(name, include, where)

        rewritten: Condition | Text
        if is_condition:
            value = rename(part.value, name_here)
            rewritten = Condition(name_here(part.name), part.comparison, value)
        else:
            rewritten = text_at(rename(part, name_here), where)
        self._rewritten.setdefault(id(part), []).append(rewritten)
        return rewritten

    def _resolve(self, name: str, include: Include, where: Where) -> str:
        if name not in self._scoped:
            return name
        if name in self._bindings[include]:
            return _internal_name(name, self._bindings[include][name])
        if not any(outer.file in self._split_files for outer in include.lineage()):
            places = " and ".join(str(value.where) for value in self._values[name])
            self._problems.add(
                where,
                f"'{name}' is ambiguous here, as includes differ on it (see {places})",
                "Use a variable of another name here, or give this include a value with `with`.",
            )
        self._left_open.add(name)
        return name

    def uses(self, uses: Uses) -> Uses:
        """Return the uses of variables as the rewritten steps have them. Call it after `steps`."""

        def forms(part: Any) -> list[Any]:
            return self._rewritten.get(id(part), []) if self._scoped_names(part) else [part]

        return Uses(
            [(form, shape, key) for text, shape, key in uses.templates for form in forms(text)],
            [(form, where) for condition, where in uses.conditions for form in forms(condition)],
            [(name, form) for name, text in uses.settings for form in forms(text)],
        )

    def check_clashes(self, values: Mapping[str, str]) -> None:
        """Report steps whose scoped values ask for two of what a target has one of."""
        claims: dict[tuple[str, frozenset[Condition]], list[_Copy]] = {}
        for copy in self._copies:
            known = [c for c in copy.step.when if all(name in values for name in c.names)]
            if copy.step.kind != "run" and all(c.holds(values.__getitem__) for c in known):
                undecided = frozenset(copy.step.when).difference(known)
                claims.setdefault((_claim(copy.step, values), undecided), []).append(copy)
        for (claim, _), copies in claims.items():
            for first, second in zip(copies, copies[1:]):
                if first.labels or second.labels:
                    self._problems.add(
                        self._place(second, first),
                        f"two steps would {claim}: see also {self._place(first, second)}",
                        "A target has only one. Give both the same values, or remove one of them.",
                    )

    def _place(self, copy: _Copy, other: _Copy) -> Where:
        """Return the line that makes this copy differ from the other."""
        for name, label in sorted(copy.labels.items()):
            if other.labels.get(name) != label:
                return self._bindings[copy.include][name].where
        return copy.step.where


def _checked(bindings: Mapping[str, Text], values: Mapping[int, str]) -> dict[str, Text]:
    checked = {}
    for name, text in bindings.items():
        checked[name] = text_at(values.get(id(text), text), text.where)
    return checked


def _claim(step: StatedStep, values: Mapping[str, str]) -> str:
    if step.kind != "build":
        return f"choose the {step.kind}"
    stated = expand(step.keys["build"]["package"], lambda name: values.get(name, name))
    return "build " + re.sub(r"[-_.]+", "-", stated.partition("==")[0].strip()).lower()


def _label(name: str, value: str) -> str:
    """Return what stands for a value in names. It must not depend on the order of the includes."""
    if re.fullmatch(r"[\w.+-]{1,40}", value) and not is_secret_name(name):
        return str(value)
    return f"#{digest.of_data(value)[:8]}"


def _internal_name(name: str, value: str) -> str:
    label = _label(name, value)
    # Some names only count as a secret's by how they end.
    return f"{label}-{name}" if is_secret_name(name) else f"{name}[{label}]"


def _source(changes: Sequence[Keys]) -> Text | None:
    return next((change["source"] for change in reversed(changes) if "source" in change), None)


def _final_step(copy: _Copy, copies: Sequence[_Copy]) -> StatedStep:
    """Return the step with its includes' changes, named after the values that set it apart."""
    keys = dict(copy.step.keys)
    for change in copy.changes:
        keys["env"] = [*keys["env"], *change.get("env", ())]
    if source := _source(copy.changes):
        keys["source"] = source
    differing = [
        f"{name}={label}"
        for name, label in sorted(copy.labels.items())
        if any(other.labels.get(name) != label for other in copies)
    ]
    suffix = f"[{','.join(differing)}]" if differing else ""
    return replace(copy.step, name=copy.step.name + suffix, keys=keys)
