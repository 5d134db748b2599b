"""Set up one command on one recipe and target, and see that it always ends in a report."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Union

from installkit.engine.retry import file_failure
from installkit.model import secrets
from installkit.model.errors import InstallkitError, RecipeError, refusal
from installkit.model.events import Listener
from installkit.model.findings import Finding, ranked
from installkit.model.report import Report
from installkit.recipe.loader import load
from installkit.recipe.spec import Recipe
from installkit.steps.context import Context, Options
from installkit.target import interpreter_cache
from installkit.target.interpreter import Target, inspect_target, inspect_venv

StrPath = Union[str, "os.PathLike[str]"]


@dataclass(frozen=True)
class Request:
    recipe: StrPath | Recipe
    python: StrPath | None = None
    venv: StrPath | None = None
    vars: Mapping[str, object] | None = None
    on_event: Listener | None = None


def find_target(python: StrPath | None, venv: StrPath | None, *, remember: bool = False) -> Target:
    named = Path(venv, "bin/python") if venv else python or sys.executable
    if os.sep in os.fspath(named) and (
        known := interpreter_cache.load(Path(os.path.abspath(named)))
    ):
        return known
    target = inspect_venv(venv, python or sys.executable) if venv else inspect_target(named)
    if remember and not target.created_from:
        interpreter_cache.save(target)
    return target


def existing_target(python: StrPath | None, venv: StrPath | None) -> Target:
    target = find_target(python, venv)
    if target.created_from:
        raise refusal(
            Finding("not-installed", "error", f"There is no environment at {target.prefix}")
        )
    return target


def wheelhouse_path(wheelhouse: StrPath | None) -> Path | None:
    return Path(os.path.abspath(os.path.expanduser(wheelhouse))) if wheelhouse else None


def _recipe_of(request: Request) -> Recipe:
    if not isinstance(request.recipe, Recipe):
        return load(request.recipe, request.vars)
    if not request.vars:
        return request.recipe
    earlier = {
        name: value
        for name, value in request.recipe.vars.items()
        if name in request.recipe.declared
    }
    return load(request.recipe.path, {**earlier, **request.vars})


@contextlib.contextmanager
def reporting(report: Report) -> Iterator[None]:
    """Whatever is raised inside carries the report."""
    secrets.remember_named(os.environ)
    try:
        try:
            yield
        except OSError as error:
            raise file_failure(error) from error
    except InstallkitError as error:
        error.attach(report)
        raise
    except KeyboardInterrupt as interruption:
        interruption.report = report  # type: ignore[attr-defined]
        raise


@contextlib.contextmanager
def session(request: Request, options: Options, report: Report) -> Iterator[Context]:
    with reporting(report), contextlib.ExitStack() as cleanup:
        recipe = _recipe_of(request)
        if options.wheelhouse and not options.wheelhouse.is_dir():
            raise RecipeError(f"--wheelhouse: {options.wheelhouse} is not a folder")
        target = find_target(request.python, request.venv, remember=options.command == "apply")
        context = Context(recipe, target, options, request.on_event, cleanup)
        for notice in recipe.notices:
            context.emit("notice", None, notice)
            context.note(Finding("shipped-recipe-used", "info", notice))
        try:
            yield context
        finally:
            report.findings = ranked([*report.findings, *context.findings])
