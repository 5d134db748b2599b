"""The library's functions. They never print, exit, or change the caller's environment or folder."""

from __future__ import annotations

import contextlib
import io
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, TYPE_CHECKING

from installkit.engine.executor import Executor
from installkit.engine.session import (
    Request,
    StrPath,
    find_target,
    reporting,
    session,
    wheelhouse_path,
)
from installkit.model.errors import InstallkitError, RecipeError
from installkit.model.events import Listener
from installkit.model.report import Report
from installkit.recipe.loader import load
from installkit.recipe.spec import Recipe
from installkit.steps.context import Context, Options
from installkit.target.interpreter import Target

if TYPE_CHECKING:
    from installkit.engine.bundle import Destination


@contextlib.contextmanager
def _session(request: Request, options: Options, report: Report) -> Iterator[Context]:
    """Run a session, and make the commands of its findings act on its target, however it ends."""
    context = None
    try:
        with session(request, options, report) as context:
            yield context
    finally:
        if context:
            _retarget(report, context.recipe, context.target, options)


def _retarget(report: Report, recipe: Recipe, target: Target, options: Options) -> None:
    if any(finding.commands for finding in report.findings):
        from installkit.engine.doctor.remedies import for_target

        report.findings = for_target(report.findings, recipe, target, options)


def load_recipe(recipe: StrPath, *, vars: Mapping[str, object] | None = None) -> Recipe:
    """Read and check a recipe, given by path or by shipped name."""
    with reporting(Report("load")):
        return load(recipe, vars)


def explain(log: StrPath | bytes | IO[bytes]) -> Report:
    """Name the root cause in a log: a path, a binary stream, or the log itself as bytes or as text of several words."""
    from installkit.diagnose.explain import explain_stream

    report = Report("explain")
    with reporting(report), contextlib.ExitStack() as stack:
        if isinstance(log, str) and re.search(r"\s|^$", log) and not os.path.exists(log):
            log = log.encode(errors="replace")
        if isinstance(log, (str, os.PathLike)):
            try:
                log = stack.enter_context(open(log, "rb"))
            except OSError as error:
                raise RecipeError(f"Cannot read {error.filename}: {error.strerror}") from error
        report.findings = explain_stream(io.BytesIO(log) if isinstance(log, bytes) else log)
    return report


def apply(
    recipe: StrPath | Recipe,
    *,
    python: StrPath | None = None,
    venv: StrPath | None = None,
    vars: Mapping[str, object] | None = None,
    offline: bool = False,
    wheelhouse: StrPath | None = None,
    force: bool = False,
    require_proofs: bool = False,
    on_event: Listener | None = None,
) -> Report:
    """Bring the target to what the recipe states, and prove it."""
    report, options = (
        Report("apply"),
        Options("apply", force, offline, wheelhouse_path(wheelhouse), require_proofs),
    )
    with _session(Request(recipe, python, venv, vars, on_event), options, report) as context:
        Executor(context, report).apply()
    return report


def plan(
    recipe: StrPath | Recipe,
    *,
    python: StrPath | None = None,
    venv: StrPath | None = None,
    vars: Mapping[str, object] | None = None,
    offline: bool = False,
    wheelhouse: StrPath | None = None,
    force: bool = False,
    on_event: Listener | None = None,
) -> Report:
    """Say what `apply` would do and why, changing nothing."""
    report, options = Report("plan"), Options("plan", force, offline, wheelhouse_path(wheelhouse))
    with _session(Request(recipe, python, venv, vars, on_event), options, report) as context:
        Executor(context, report).plan()
    return report


def verify(
    recipe: StrPath | Recipe,
    *,
    python: StrPath | None = None,
    venv: StrPath | None = None,
    vars: Mapping[str, object] | None = None,
    require_proofs: bool = False,
    on_event: Listener | None = None,
) -> Report:
    """Run every proof again, installing nothing."""
    report, options = (
        Report("verify"),
        Options("verify", offline=True, require_proofs=require_proofs),
    )
    with _session(Request(recipe, python, venv, vars, on_event), options, report) as context:
        Executor(context, report).verify()
    return report


def doctor(
    recipe: StrPath | Recipe | None = None,
    *,
    python: StrPath | None = None,
    venv: StrPath | None = None,
    vars: Mapping[str, object] | None = None,
    offline: bool = False,
    wheelhouse: StrPath | None = None,
    on_event: Listener | None = None,
) -> Report:
    """Inspect the host and the target. A fault is the answer and not a failure, so it only makes `ok` false."""
    from installkit.engine.doctor.examination import examine

    report, options = (
        Report("doctor"),
        Options("doctor", False, offline, wheelhouse_path(wheelhouse)),
    )
    with reporting(report):
        if vars and not recipe:
            raise RecipeError("Variables belong to a recipe: name one")
    request = Request(recipe or Recipe("doctor", "", Path(), {}, ()), python, venv, vars, on_event)
    with _session(request, options, report) as context:
        examine(context, report)
    return report


def bundle(
    request: Request,
    output: Path,
    there: Destination,
    *,
    built: bool = False,
    offline: bool = False,
    wheelhouse: StrPath | None = None,
) -> Report:
    """Collect the wheelhouse that an offline apply needs."""
    from installkit.engine.bundle import make_bundle

    report = Report("bundle")
    try:
        report = make_bundle(
            request,
            output,
            there,
            built=built,
            offline=offline,
            wheelhouse=wheelhouse,
        )
    except InstallkitError as error:
        report = error.report
        raise
    finally:
        if report.steps:  # so the recipe and the target were both found
            recipe = request.recipe
            if not isinstance(recipe, Recipe):
                recipe = load(recipe, request.vars)
            options = Options("bundle", offline=offline, wheelhouse=wheelhouse_path(wheelhouse))
            _retarget(report, recipe, find_target(request.python, request.venv), options)
    return report
