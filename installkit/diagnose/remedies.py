"""Make the commands of findings act on the target that was examined, with the right recipe.

Findings state commands in their plain form, such as `installkit apply deepspeed --force` or
`python -m pip install ninja`. Pasted as they are, those change the active environment.
"""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from installkit.model.findings import Finding

_TAKE_SOURCES = ("apply", "plan", "doctor")


@dataclass(frozen=True)
class RecipeCall:
    """A recipe as a command line names it."""

    reference: str
    settings: Mapping[str, str] = field(default_factory=dict)
    variables: Sequence[str] = ()  # those that --set takes


@dataclass(frozen=True)
class Destination:
    """The environment that commands must act on."""

    python: Path
    prefix: Path
    # From the recipe that a command names and the package of its finding, to the recipe to use.
    find_recipe: Callable[[str, str], RecipeCall | None]
    created_from: Path | None = None  # the interpreter that is yet to create this venv
    source_flags: Sequence[str] = ()  # --offline and --wheelhouse, as they were given


def retarget(findings: Iterable[Finding], destination: Destination) -> list[Finding]:
    """Rewrite each command for the destination, leaving out those that cannot act on it."""
    rewritten = []
    for finding in findings:
        commands = (_retarget(line, finding.package, destination) for line in finding.commands)
        rewritten.append(replace(finding, commands=list(dict.fromkeys(filter(None, commands)))))
    return rewritten


def _retarget(command: str, package: str, destination: Destination) -> str | None:
    program, _, rest = command.partition(" ")
    python = shlex.quote(str(destination.python))
    if program == "installkit":
        return _installkit_command(shlex.split(rest), package, destination)
    if program in ("python", "python3"):
        return f"{python} {rest}"
    if program in ("pip", "pip3"):
        return f"{python} -m pip {rest}"
    if command.startswith("conda install "):
        if not os.path.isdir(destination.prefix / "conda-meta"):
            return None
        flag = f"conda install --prefix {shlex.quote(str(destination.prefix))} "
        return command if command.startswith(flag) else command.replace("conda install ", flag, 1)
    script = destination.prefix / "bin" / program
    if program.isalnum() and os.path.isfile(script):
        return f"{shlex.quote(str(script))} {rest}".rstrip()
    return command


def _installkit_command(words: list[str], package: str, destination: Destination) -> str | None:
    if "--python" in words:
        return shlex.join(["installkit", *words])
    action, *options = words
    if action not in (*_TAKE_SOURCES, "verify", "bundle", "env", "exec"):
        return shlex.join(["installkit", *words])
    if destination.created_from and "--venv" not in options:
        target = ["--venv", str(destination.prefix), "--python", str(destination.created_from)]
    else:
        target = ["--python", str(destination.created_from or destination.python)]
    if action in ("env", "exec"):
        return shlex.join(["installkit", action, *target, *options])
    if options and not options[0].startswith("-"):
        recipe = destination.find_recipe(options[0], package)
        with_recipe = _recipe_options(recipe, options[1:]) if recipe else None
        if with_recipe is None and action != "doctor":
            return None
        options = with_recipe or []
    sources = destination.source_flags if action in _TAKE_SOURCES else ()
    return shlex.join(["installkit", action, *options, *sources, *target])


def _recipe_options(recipe: RecipeCall, options: list[str]) -> list[str] | None:
    """Return the recipe, its settings and the options; None if it lacks a variable they set."""
    pairs = zip(options, options[1:])
    asked = {value.partition("=")[0] for flag, value in pairs if flag == "--set"}
    if not asked.issubset(recipe.variables):
        return None
    kept = [f"{name}={value}" for name, value in recipe.settings.items() if name not in asked]
    return [recipe.reference, *(word for setting in kept for word in ("--set", setting)), *options]
