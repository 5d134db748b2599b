"""Set up one command on one recipe and target, and see that it always ends in a report."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Union

from installkit.diagnose.findings import error as error_finding
from installkit.diagnose.findings import info
from installkit.engine.retry import file_failure
from installkit.engine.services import CommandServices, Output
from installkit.model import secrets
from installkit.model.errors import InstallkitError, RecipeError, refusal
from installkit.model.events import Listener
from installkit.model.findings import Finding, ranked
from installkit.model.records import dataclass
from installkit.model.report import Report
from installkit.planning.inputs import Options
from installkit.recipe.loader import load
from installkit.recipe.spec import Recipe
from installkit.target import interpreter_cache
from installkit.target.history import History
from installkit.target.interpreter import Target, inspect_target, inspect_venv
from installkit.target.snapshot import Snapshot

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
    return must_exist(find_target(python, venv))


def must_exist(target: Target) -> Target:
    if target.created_from:
        raise refusal(
            error_finding("not-installed", f"There is no environment at {target.prefix}", remedy="")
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


@dataclass(frozen=True)
class Session:
    """One command on one recipe."""

    recipe: Recipe
    target: Target  # as it was at the start
    options: Options
    output: Output
    services: CommandServices
    cleanup: contextlib.ExitStack
    env: Mapping[str, str]

    def snapshot(self, target: Target | None = None) -> Snapshot:
        return Snapshot.take(target or self.target, self.env)


@contextlib.contextmanager
def open_session(
    request: Request, options: Options, report: Report, *, keeps_logs: bool
) -> Iterator[Session]:
    """However it ends, the findings are ranked and their commands act on the target."""
    session = None
    try:
        with reporting(report), contextlib.ExitStack() as cleanup:
            recipe, env = _recipe_of(request), dict(os.environ)
            if options.wheelhouse and not options.wheelhouse.is_dir():
                raise RecipeError(f"--wheelhouse: {options.wheelhouse} is not a folder")
            target = find_target(request.python, request.venv, remember=options.writes_cache)
            history = History(target) if keeps_logs else None
            output = Output(recipe, report, history, request.on_event)
            services = CommandServices(recipe, target, env, options, output, cleanup)
            for notice in recipe.notices:
                output.emit("notice", None, notice)
                output.note(info("shipped-recipe-used", notice))
            session = Session(
                recipe=recipe,
                target=target,
                options=options,
                output=output,
                services=services,
                cleanup=cleanup,
                env=env,
            )
            yield session
    finally:
        report.findings = ranked(report.findings)
        if session and any(finding.actions for finding in report.findings):
            report.findings = _for_target(report.findings, session)


def _for_target(findings: list[Finding], session: Session) -> list[Finding]:
    from installkit.engine.doctor.remedies import for_target

    options = session.options
    flags = ["--wheelhouse", str(options.wheelhouse)] if options.wheelhouse else []
    if options.offline:
        flags.append("--offline")
    recipe = session.recipe if session.recipe.steps else None
    return for_target(findings, recipe, session.target, flags)
