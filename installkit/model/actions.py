"""What a remedy does, as values. The terminal renders each as a command for the examined target."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Union


@dataclass(frozen=True)
class Apply:
    """Apply a recipe: the one in use, or else the one that installs `package`."""

    package: str = ""
    settings: Mapping[str, str] = field(default_factory=dict, hash=False)
    force: bool = False
    venv: str = ""  # a new environment, in place of the target


@dataclass(frozen=True)
class PipInstall:
    requirements: Sequence[str]
    options: Sequence[str] = ()


@dataclass(frozen=True)
class PipUninstall:
    packages: Sequence[str]


@dataclass(frozen=True)
class Shell:
    """A command that needs root, the user's own shell, or files outside the target."""

    command: str


Action = Union[Apply, PipInstall, PipUninstall, Shell]
