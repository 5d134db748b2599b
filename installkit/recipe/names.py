"""Give the variables their values, and check every use of a variable or fact."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from installkit.core import secrets
from installkit.core.versions import release
from installkit.core.wording import closest, suggestion
from installkit.recipe.conditions import Condition
from installkit.recipe.facts import BUILT, FACTS, INSTALLED, NEEDS_STEP, family
from installkit.recipe.problems import Problems, Where
from installkit.recipe.recipe import Variable
from installkit.recipe.shapes import Scalar, yes_or_no
from installkit.recipe.spelling import misspelling
from installkit.recipe.steps import FrameworksStep, Step
from installkit.recipe.template import expand, references
from installkit.recipe.values import Text

_SET = Where("--set")


@dataclass
class Uses:
    templates: list[tuple[Text, Scalar, str]] = field(default_factory=list)
    conditions: list[tuple[Condition, Where]] = field(default_factory=list)
    settings: list[tuple[Text, Text]] = field(default_factory=list)


def bind_variables(
    declared: Mapping[str, Variable],
    settings: Mapping[str, object],
    problems: Problems,
    where: Where = _SET,
) -> dict[str, str]:
    values = {name: variable.default for name, variable in declared.items()}
    for name, value in settings.items():
        if name not in declared:
            advice = _advice_on_unknown(name, str(value), declared)
            problems.add(where, f"unknown variable '{name}'", advice)
        elif isinstance(value, bool):
            values[name] = "yes" if value else "no"
        elif isinstance(value, (str, int, os.PathLike)) and "\0" not in str(value):
            values[name] = os.fspath(value) if isinstance(value, os.PathLike) else str(value)
        else:
            advice = "Put it in quotes: as a number, 3.10 is 3.1."
            problems.add(where, f"{name} must be text, not {value!r}", advice)
    secrets.remember_named(values)
    for name, variable in declared.items():
        if complaint := Scalar(choices=variable.choices).complaint(values[name]):
            cause, advice = complaint
            problems.add(getattr(values[name], "where", where), f"{name} {cause}", advice)
            values[name] = variable.choices[0]  # so that its uses are not reported as well
        elif values[name] not in variable.choices and variable.choices:
            values[name] = yes_or_no(values[name])
    return {str(name): str(value) for name, value in values.items()}


def _advice_on_unknown(name: str, value: str, declared: Mapping[str, Variable]) -> str:
    near = closest(name.partition("_")[2] if name[:1].isupper() else name, declared)
    advice = f"Did you mean '{near}'?" if near else suggestion(name, declared)
    if upstream := misspelling(name, value):
        return f"{advice} As an environment variable, {upstream[0]}. {upstream[1]}"
    return advice


def check_uses(
    uses: Uses,
    steps: Sequence[Step],
    values: Mapping[str, str],
    settings: Mapping[str, object],
    problems: Problems,
) -> None:
    kinds = {step.kind for step in steps}
    facts = list(FACTS)
    for step in steps:
        if isinstance(step, FrameworksStep):
            facts += [f"{other.name}.version" for other in step.others]

    def known(name: str, where: Where) -> bool:
        if name in values or name.startswith((BUILT, INSTALLED)):
            return True
        if name not in facts:
            advice = "Declare it under `vars`, or write $${...} for a literal."
            if near := closest(name, [*values, *facts]):
                advice = f"Did you mean '{near}'?"
            problems.add(where, f"unknown variable '{name}'", advice)
            return False
        needed = NEEDS_STEP.get(family(name))
        if needed and needed not in kinds:
            cause = f"{name} has no value without a {needed} step"
            problems.add(where, cause, f"Add `- {needed}: {{}}` before this.")
            return False
        return True

    for text, shape, key in uses.templates:
        names = references(text)
        if [name for name in names if not known(name, text.where)]:
            continue
        if not all(name in values for name in names):
            if not shape.takes_facts:
                cause = f"{key} can only use variables, not facts"
                problems.add(text.where, cause, "Use `when` to depend on a fact.")
        elif complaint := shape.complaint(expand(text, values.__getitem__)):
            given = next((name for name in names if name in settings), None)
            cause, advice = complaint
            if given and values[given].lower() in ("latest", "newest"):
                advice = f"Name a version, or take the newest with `installkit install -U {given}`."
            if given and shape.requirement:  # the fault may be in the text around the value
                problems.add(text.where, f"with --set {given}, {key} {cause}", advice)
            else:
                problems.add(_SET if given else text.where, f"{given or key} {cause}", advice)
    for condition, where in uses.conditions:
        if not all(known(name, where) for name in condition.names):
            continue
        ordered = condition.comparison not in ("==", "!=")
        if ordered and len(condition.names) == 1 and not release(condition.value):
            cause = f"'{condition}' orders by a value that is no number"
            problems.add(where, cause, "Use == or != for text.")


def check_spelling(
    uses: Uses, values: Mapping[str, str], variable_files: Sequence[Path], problems: Problems
) -> None:
    for name, text in uses.settings:
        is_known = all(reference in values for reference in references(text))
        value = expand(text, values.__getitem__) if is_known else None
        secrets.remember_named({name: value or ""})
        if mistake := misspelling(name, value, variable_files):
            problems.add(name.where, *mistake)
