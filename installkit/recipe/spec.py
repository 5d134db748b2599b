"""A loaded recipe. Its text still holds `${...}`, as facts are only known while it runs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from installkit.build.edits import Edit
from installkit.recipe.conditions import Condition
from installkit.recipe.problems import Where


@dataclass(frozen=True)
class Variable:
    default: str
    description: str = ""
    choices: Sequence[str] = ()


@dataclass(frozen=True)
class Settings:
    """Environment variables that apply together."""

    values: Mapping[str, str]
    when: Sequence[Condition] = ()
    warning: str = ""


@dataclass(frozen=True)
class ProofSpec:
    name: str
    kind: str
    options: Any
    when: Sequence[Condition] = ()
    timeout: str = ""
    gpu: str = "no"


@dataclass(frozen=True)
class StepSpec:
    name: str
    kind: str
    options: Any
    where: Where
    when: Sequence[Condition] = ()
    env: Sequence[Settings] = ()
    timeout: str = ""
    retries: str = ""
    verify: Sequence[ProofSpec] = ()
    edits: Sequence[tuple[Sequence[Condition], Edit]] = ()
    export: Sequence[Settings] = ()


@dataclass(frozen=True)
class Recipe:
    name: str
    description: str
    path: Path
    vars: Mapping[str, str]  # the values in force
    steps: Sequence[StepSpec]
    declared: Mapping[str, Variable] = field(default_factory=dict)  # those that the user may set
    notices: Sequence[str] = ()
    files: Sequence[Path] = ()  # that it was read from
