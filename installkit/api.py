"""The library's functions. They never print, exit, or change the caller's environment or folder."""

from __future__ import annotations

import contextlib
import io
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Any

from installkit.commands.apply import ApplyRun
from installkit.commands.plan import show_plan
from installkit.commands.proofs import refuse_deferred_proofs
from installkit.commands.session import (
    Request,
    open_session,
    reporting,
    store_address,
    wheelhouse_path,
)
from installkit.commands.verify import verify_here
from installkit.core.errors import InstallkitError, RecipeError
from installkit.core.events import Listener
from installkit.core.findings import Finding
from installkit.core.report import Report
from installkit.core.wording import option_line
from installkit.environment.choosing import StrPath
from installkit.environment.distributions import canonical
from installkit.planning.inputs import Mode, Options
from installkit.recipe.aliases import CONFIG_VARIABLE
from installkit.recipe.loader import load
from installkit.recipe.recipe import Recipe


def _options(
    mode: Mode,
    *,
    wheelhouse: StrPath | None = None,
    store: StrPath | None = None,
    prebuilt: bool = False,
    **switches: Any,
) -> Options:
    """Return the options of a command that may use indexes and a store."""
    folder, address = wheelhouse_path(wheelhouse), store_address(store)
    return Options(mode, wheelhouse=folder, store=address, takes_prebuilt=prebuilt, **switches)


def load_recipe(recipe: StrPath, *, vars: Mapping[str, object] | None = None) -> Recipe:
    """Read and check a recipe, given by path or by shipped name."""
    with reporting(Report("load")):
        return load(recipe, vars)


def explain(
    log: StrPath | bytes | IO[bytes], *, python: StrPath | None = None, venv: StrPath | None = None
) -> Report:
    """Name the root cause in a log: a path, a binary stream, bytes, or text of several words.

    Given an environment, say which of the log's possible causes holds there.
    """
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
        explanation = explain_stream(io.BytesIO(log) if isinstance(log, bytes) else log)
        report.findings = explanation.findings
    if not (python or venv):
        from installkit.checkup.pasteable import with_commands

        report.findings = with_commands(explanation)
    else:
        from installkit.checkup.confirming import confirmed

        request = Request(None, python, venv)
        with open_session(request, Options(), report, keeps_logs=False) as session:
            report.findings = confirmed(explanation, session)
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
    store: StrPath | None = None,
    prebuilt: bool = False,
    system_site_packages: bool = False,
    break_system_packages: bool = False,
    on_event: Listener | None = None,
) -> Report:
    """Bring the target to what the recipe states, and prove it."""
    request = Request(recipe, python, venv, vars, on_event, system_site_packages)
    report = Report("apply")
    options = _options(
        Mode.APPLY,
        force=force,
        offline=offline,
        wheelhouse=wheelhouse,
        store=store,
        prebuilt=prebuilt,
        break_system_packages=break_system_packages,
    )
    with open_session(request, options, report, keeps_logs=True) as session:
        ApplyRun(session).run()
        if require_proofs:
            refuse_deferred_proofs(report)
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
    store: StrPath | None = None,
    prebuilt: bool = False,
    system_site_packages: bool = False,
    break_system_packages: bool = False,
    on_event: Listener | None = None,
) -> Report:
    """Say what `apply` would do and why, changing nothing."""
    request = Request(recipe, python, venv, vars, on_event, system_site_packages)
    report = Report("plan")
    options = _options(
        Mode.PLAN,
        force=force,
        offline=offline,
        wheelhouse=wheelhouse,
        store=store,
        prebuilt=prebuilt,
        break_system_packages=break_system_packages,
    )
    with open_session(request, options, report, keeps_logs=False) as session:
        show_plan(session)
    return report


def install(
    requirements: str | Sequence[str] = (),
    *,
    files: StrPath | Sequence[StrPath] = (),
    constraints: StrPath | Sequence[StrPath] = (),
    as_of: str | None = None,
    overrides: str | Sequence[str] = (),
    without: str | Sequence[str] = (),
    groups: str | Sequence[str] = (),
    no_deps: bool = False,
    build_env: str | Sequence[str] = (),
    config_settings: str | Sequence[str] = (),
    project: StrPath | None = None,
    ds_config: StrPath | None = None,
    dry_run: bool = False,
    upgrade: bool = False,
    force_reinstall: bool = False,
    python: StrPath | None = None,
    venv: StrPath | None = None,
    vars: Mapping[str, object] | None = None,
    offline: bool = False,
    wheelhouse: StrPath | None = None,
    force: bool = False,
    require_proofs: bool = False,
    store: StrPath | None = None,
    prebuilt: bool = False,
    system_site_packages: bool = False,
    break_system_packages: bool = False,
    on_event: Listener | None = None,
) -> Report:
    """Install what pip would, and build and prove what must be compiled."""
    from installkit.commands.install import STEP, recipe_of_requirements
    from installkit.commands.package_imports import prove_imports
    from installkit.commands.run_time_compilers import prove_run_time_compilers

    report, settings = Report("install"), _settings(vars, ds_config)
    choices = _choice_lines(as_of, overrides, without, groups, no_deps, build_env, config_settings)
    with reporting(report):
        recipe = recipe_of_requirements(
            [*choices, *_listed(requirements)],
            _listed(files),
            _listed(constraints),
            settings,
            upgrade=upgrade,
            reinstall=force_reinstall,
        )
    request = Request(recipe, python, venv, None, on_event, system_site_packages, project=project)
    options = _options(
        Mode.PLAN if dry_run else Mode.APPLY,
        force=force,
        offline=offline,
        wheelhouse=wheelhouse,
        store=store,
        prebuilt=prebuilt,
        break_system_packages=break_system_packages,
    )
    with open_session(request, options, report, keeps_logs=not dry_run) as session:
        if dry_run:
            show_plan(session)
            return report
        agenda, snapshot = ApplyRun(session).run()
        prove_run_time_compilers(STEP, snapshot, session)
        prove_imports(STEP, agenda.resolutions[STEP], snapshot, session)
        if require_proofs:
            refuse_deferred_proofs(report)
    return report


def setup(
    folder: StrPath = ".",
    *,
    requirements: str | Sequence[str] = (),
    files: StrPath | Sequence[StrPath] = (),
    constraints: StrPath | Sequence[StrPath] = (),
    extras: str | Sequence[str] = (),
    entries: StrPath | Sequence[StrPath] = (),
    checks: str | Sequence[str] = (),
    as_of: str | None = None,
    overrides: str | Sequence[str] = (),
    without: str | Sequence[str] = (),
    groups: str | Sequence[str] = (),
    no_deps: bool = False,
    build_env: str | Sequence[str] = (),
    config_settings: str | Sequence[str] = (),
    ds_config: StrPath | None = None,
    dry_run: bool = False,
    upgrade: bool = False,
    force_reinstall: bool = False,
    python: StrPath | None = None,
    venv: StrPath | None = None,
    vars: Mapping[str, object] | None = None,
    offline: bool = False,
    wheelhouse: StrPath | None = None,
    force: bool = False,
    require_proofs: bool = False,
    store: StrPath | None = None,
    prebuilt: bool = False,
    system_site_packages: bool = False,
    break_system_packages: bool = False,
    on_event: Listener | None = None,
) -> Report:
    """Install what the project in this folder declares, and prove that its scripts can start."""
    from installkit.commands.setup import SetupRequest, set_up

    report, settings = Report("setup"), _settings(vars, ds_config)
    choices = _choice_lines(as_of, overrides, without, groups, no_deps, build_env, config_settings)
    wanted = SetupRequest(
        folder=Path(os.path.expanduser(folder)),
        lines=[*choices, *_listed(requirements)],
        files=_listed(files),
        constraints=_listed(constraints),
        extras=[name.strip() for names in _listed(extras) for name in names.split(",")],
        entries=_listed(entries),
        checks=_listed(checks),
        upgrade=upgrade,
        reinstall=force_reinstall,
    )
    request = Request(None, python, venv, settings, on_event, system_site_packages)
    options = _options(
        Mode.PLAN if dry_run else Mode.APPLY,
        force=force,
        offline=offline,
        wheelhouse=wheelhouse,
        store=store,
        prebuilt=prebuilt,
        break_system_packages=break_system_packages,
    )
    set_up(wanted, request, options, report)
    if require_proofs and not dry_run:
        with reporting(report):
            refuse_deferred_proofs(report)
    return report


def _settings(vars: Mapping[str, object] | None, ds_config: StrPath | None) -> dict[str, object]:
    config = {CONFIG_VARIABLE: os.path.abspath(ds_config)} if ds_config else {}
    return {**(vars or {}), **config}


def _choice_lines(
    as_of: str | None,
    overrides: str | Sequence[str],
    without: str | Sequence[str],
    groups: str | Sequence[str],
    no_deps: bool,
    build_env: str | Sequence[str],
    config_settings: str | Sequence[str],
) -> list[str]:
    """Return the library's arguments as the lines that the command's options become."""
    valued = {
        "--as-of": [as_of] if as_of else [],
        "--override": overrides,
        "--without": without,
        "--group": groups,
        "--build-env": build_env,
        "--config-settings": config_settings,
    }
    lines = [option_line(flag, value) for flag in valued for value in _listed(valued[flag])]
    return [*lines, "--no-deps"] if no_deps else lines


def _listed(given: StrPath | Sequence[StrPath]) -> list[str]:
    items = [given] if isinstance(given, (str, os.PathLike)) else given
    return [os.fspath(item) for item in items]


def status(
    *, python: StrPath | None = None, venv: StrPath | None = None, on_event: Listener | None = None
) -> Report:
    """List what installkit built, and whether each is intact and proven here. It runs no proof."""
    from installkit.commands.status import show_status

    report = Report("status")
    request = Request(None, python, venv, on_event=on_event)
    with open_session(request, Options(Mode.INSPECT), report, keeps_logs=False) as session:
        show_status(session)
    return report


def uninstall(
    packages: str | Sequence[str] = (),
    *,
    files: StrPath | Sequence[StrPath] = (),
    dry_run: bool = False,
    python: StrPath | None = None,
    venv: StrPath | None = None,
    break_system_packages: bool = False,
    on_event: Listener | None = None,
) -> Report:
    """Remove these packages, and those that the requirements files name: all of them, or none."""
    from installkit.commands import removal
    from installkit.commands.install import package_names

    report = Report("uninstall")
    with reporting(report):
        names = package_names(_listed(packages), _listed(files))
    request = Request(None, python, venv, on_event=on_event, invocation=["uninstall", *names])
    options = Options(Mode.INSPECT, break_system_packages=break_system_packages)
    with open_session(request, options, report, keeps_logs=False) as session:
        session.report_on(names)
        removal.uninstall(names, session, dry_run=dry_run)
    return report


def rollback(
    package: str,
    *,
    python: StrPath | None = None,
    venv: StrPath | None = None,
    break_system_packages: bool = False,
    on_event: Listener | None = None,
) -> Report:
    """Return a package to the build before its last change, and prove that."""
    from installkit.commands import removal
    from installkit.commands.install import package_names

    report = Report("rollback")
    with reporting(report):
        (name,) = package_names([package], ())
    request = Request(None, python, venv, on_event=on_event, invocation=["rollback", name])
    options = Options(Mode.INSPECT, break_system_packages=break_system_packages)
    with open_session(request, options, report, keeps_logs=True) as session:
        session.report_on([name])
        removal.rollback(name, session)
    return report


def lock(
    output: StrPath = "pylock.toml",
    *,
    skip: Sequence[str] = (),
    python: StrPath | None = None,
    venv: StrPath | None = None,
    offline: bool = False,
    wheelhouse: StrPath | None = None,
    store: StrPath | None = None,
    on_event: Listener | None = None,
) -> Report:
    """Save the target's packages and builds. `install` reproduces them from that file."""
    from installkit.commands.lock import write_lock
    from installkit.requirements.pylock import is_lock

    report, path = Report("lock"), Path(os.path.abspath(output))
    options = _options(Mode.INSPECT, offline=offline, wheelhouse=wheelhouse, store=store)
    request = Request(None, python, venv, on_event=on_event)
    with open_session(request, options, report, keeps_logs=False) as session:
        if not is_lock(path.name):
            raise RecipeError(
                f"A lock's name must be pylock.toml or pylock.NAME.toml, not {path.name}"
            )
        write_lock(path, list(map(canonical, _listed(skip))), session)
    return report


def push(store: StrPath) -> Report:
    """Publish the cache's proven wheels. `facts["usage"]` has the lines for pip and uv."""
    from installkit.commands.push import push_cache, usage

    report = Report("cache")
    with reporting(report):
        published = push_cache(os.fspath(store), report)
        report.facts["usage"] = usage(os.fspath(store), published).splitlines()
    return report


def verify(
    recipe: StrPath | Recipe,
    *,
    python: StrPath | None = None,
    venv: StrPath | None = None,
    vars: Mapping[str, object] | None = None,
    require_proofs: bool = False,
    hostfile: StrPath | None = None,
    slurm: bool = False,
    ssh: str = "ssh",
    connections: StrPath | None = None,
    port: int = 0,
    timeout: float = 30,
    launcher: bool = True,
    on_event: Listener | None = None,
) -> Report:
    """Run every proof again, installing nothing: here, or on the hosts and across them."""
    request, report = Request(recipe, python, venv, vars, on_event), Report("verify")
    if hostfile is not None or slurm or connections:
        from installkit.cluster.checking import Cluster
        from installkit.cluster.verifying import verify_cluster

        cluster = Cluster(
            hostfile=hostfile,
            slurm=slurm,
            ssh=ssh,
            connections=connections,
            port=port,
            timeout=timeout,
            launcher=launcher,
        )
        with reporting(report):
            verify_cluster(request, cluster, report)
            if require_proofs:
                refuse_deferred_proofs(report)
        return report
    verify_here(request, report)
    if require_proofs:
        with reporting(report):
            refuse_deferred_proofs(report)
    return report


def doctor(
    recipe: StrPath | Recipe | None = None,
    *,
    python: StrPath | None = None,
    venv: StrPath | None = None,
    vars: Mapping[str, object] | None = None,
    offline: bool = False,
    wheelhouse: StrPath | None = None,
    system_site_packages: bool = False,
    break_system_packages: bool = False,
    fix: bool = False,
    store: StrPath | None = None,
    on_event: Listener | None = None,
) -> Report:
    """Inspect the host and the target. A fault is the answer, so it only makes `ok` false.

    With `fix`, carry out the remedies that change only the target, and inspect it again.
    """
    shared: dict[str, Any] = {
        "offline": offline,
        "wheelhouse": wheelhouse,
        "break_system_packages": break_system_packages,
        "store": store,
    }
    request = Request(recipe or None, python, venv, vars, on_event, system_site_packages)
    options = _options(Mode.DIAGNOSE, **shared)
    if not fix:
        return _examined(request, options, is_for_a_fix=False)
    from installkit.checkup.fixing import Commands, fix_all

    target: dict[str, Any] = {"python": python, "venv": venv, "on_event": on_event}
    commands = Commands(
        doctor=partial(_examined, replace(request, on_event=None), options, is_for_a_fix=True),
        apply=partial(apply, **target, **shared),
        install=partial(install, **target, **shared),
        uninstall=partial(uninstall, **target, break_system_packages=break_system_packages),
    )
    return fix_all(commands, on_event)


def _examined(request: Request, options: Options, *, is_for_a_fix: bool) -> Report:
    from installkit.checkup.examination import examine

    report, recipe = Report("doctor"), request.recipe
    with reporting(report):
        if request.vars and not recipe:
            raise RecipeError("Variables belong to a recipe: name one")
    with open_session(request, options, report, keeps_logs=False) as session:

        def recipe_findings() -> list[Finding]:
            try:
                if recipe:
                    show_plan(session)
            except InstallkitError as error:
                return [*error.report.findings, *report.findings]
            return list(report.findings)

        named, snapshot = session.recipe if recipe else None, session.snapshot()
        scratch, fixing = session.services.scratch(), session if is_for_a_fix else None
        examine(snapshot, named, scratch, recipe_findings, report, fixing)
        report.changed = False
    return report
