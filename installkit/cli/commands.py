"""What each command does with its arguments."""

from __future__ import annotations

import json
import os
import signal
import sys
from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from installkit import api
from installkit.cache.folders import cache_root
from installkit.cli.arguments import UsageError
from installkit.commands.session import (
    Request,
    must_exist,
    open_session,
    reporting,
    store_address,
    wheelhouse_path,
)
from installkit.core.events import Event, Listener
from installkit.core.process.exec import exec_process
from installkit.core.report import Report
from installkit.core.wording import abbreviate, counted, size
from installkit.environment.choosing import default_notes, find_target
from installkit.environment.distributions import canonical
from installkit.environment.env_files import render, update_env_file
from installkit.environment.interpreter import Target
from installkit.host.system import find_system
from installkit.planning.inputs import Mode, Options
from installkit.recipe.aliases import CONFIG_VARIABLE, ENV_FILE_MALFORMED
from installkit.recipe.grammar import json_schema
from installkit.recipe.shipped import own_files, shipped_names


@dataclass
class CommandResult:
    report: Report
    text: str | None = None  # for a person, in place of the report's closing line
    data: dict[str, Any] = field(default_factory=dict)  # further keys of the JSON object
    complete: bool = False  # the text holds the findings too


def _target(args: Namespace, on_event: Listener) -> dict[str, Any]:
    return {"python": args.python, "venv": args.venv, "on_event": on_event}


def _settings(args: Namespace) -> dict[str, str]:
    config = {CONFIG_VARIABLE: os.path.abspath(args.config)} if args.config else {}
    return {**dict(args.set), **config}


def _common(args: Namespace, on_event: Listener) -> dict[str, Any]:
    return {**_target(args, on_event), "vars": _settings(args)}


def _sources(args: Namespace) -> dict[str, Any]:
    """Return the options of the commands that install, or predict an install."""
    names = ("offline", "wheelhouse", "system_site_packages", "break_system_packages")
    return {name: getattr(args, name) for name in names}


def _building(args: Namespace) -> dict[str, Any]:
    return {"force": args.force, "store": args.store, "prebuilt": args.prebuilt, **_sources(args)}


def _existing_target(args: Namespace, on_event: Listener) -> Target:
    for note in default_notes(args.python, args.venv):
        on_event(Event("notice", None, note.summary))
    return must_exist(find_target(args.python, args.venv))


def _installing(args: Namespace, on_event: Listener) -> dict[str, Any]:
    """Return the options that `install` and `setup` share."""
    return {
        "files": args.files,
        "constraints": args.constraint,
        "dry_run": args.dry_run,
        "upgrade": args.upgrade,
        "force_reinstall": args.force_reinstall,
        "require_proofs": args.require_proofs,
        **_building(args),
        **_common(args, on_event),
    }


def install(args: Namespace, on_event: Listener) -> CommandResult:
    lines = [*(args.options or ()), *args.packages]
    report = api.install(lines, project=args.project, **_installing(args, on_event))
    return CommandResult(report, _outlook(report, args) if args.dry_run else None)


def setup(args: Namespace, on_event: Listener) -> CommandResult:
    report = api.setup(
        args.folder,
        requirements=[*(args.options or ()), *args.requirements],
        extras=args.extras,
        entries=args.entries,
        checks=args.checks,
        **_installing(args, on_event),
    )
    return CommandResult(report, _outlook(report, args) if args.dry_run else None)


def _outlook(report: Report, args: Namespace) -> str:
    if args.quiet:
        return ""
    return "This would change the environment." if report.changed else "Nothing would change."


def status(args: Namespace, on_event: Listener) -> CommandResult:
    def only_notices(event: Event) -> None:
        if event.kind == "notice":
            on_event(event)

    report, lines = api.status(**_target(args, only_notices)), []
    for step in report.steps:
        lines += [step.reason or step.name, *(f"    {line}" for line in report.facts[step.name])]
        waiting = [proof for proof in step.proofs if proof.status != "ok"]
        lines += [f"    not proven: {proof.name}: {proof.reason}" for proof in waiting]
    if wheels := report.facts.get("(wheels)"):
        lines.append(f"From wheels: {abbreviate(wheels, len(wheels) if args.verbose else 6)}")
    return CommandResult(report, "\n".join(lines) or "installkit has installed nothing here.")


def uninstall(args: Namespace, on_event: Listener) -> CommandResult:
    report = api.uninstall(
        args.packages,
        files=args.files,
        dry_run=args.dry_run,
        break_system_packages=args.break_system_packages,
        **_target(args, on_event),
    )
    return CommandResult(report, _outlook(report, args) if args.dry_run else None)


def rollback(args: Namespace, on_event: Listener) -> CommandResult:
    options = {"break_system_packages": args.break_system_packages, **_target(args, on_event)}
    return CommandResult(api.rollback(args.package, **options))


def lock(args: Namespace, on_event: Listener) -> CommandResult:
    sources = {"offline": args.offline, "wheelhouse": args.wheelhouse, "store": args.store}
    return CommandResult(
        api.lock(args.output, skip=args.skip, **sources, **_target(args, on_event)), ""
    )


def _push(args: Namespace) -> CommandResult:
    if not (store := args.store or args.store_option or os.environ.get("INSTALLKIT_STORE")):
        raise UsageError("Name the store, as in `installkit cache push /shared/wheels`.")
    report = api.push(store)
    lines = [str(step.reason) for step in report.steps] or ["The cache has no proven wheel."]
    return CommandResult(report, "\n".join([*lines, *report.facts["usage"]]))


def apply(args: Namespace, on_event: Listener) -> CommandResult:
    options = {"require_proofs": args.require_proofs, **_building(args)}
    return CommandResult(api.apply(args.recipe, **options, **_common(args, on_event)))


def plan(args: Namespace, on_event: Listener) -> CommandResult:
    return CommandResult(api.plan(args.recipe, **_building(args), **_common(args, on_event)))


def verify(args: Namespace, on_event: Listener) -> CommandResult:
    names = ("require_proofs", "hostfile", "slurm", "ssh", "connections")
    options = {name: getattr(args, name) for name in names}
    options |= {"port": int(args.port or 0), "timeout": int(args.timeout)}
    options["launcher"] = not args.no_launcher
    return CommandResult(api.verify(args.recipe, **options, **_common(args, on_event)))


def doctor(args: Namespace, on_event: Listener) -> CommandResult:
    from installkit.cli.doctor_views import markdown, screen

    options = {**_sources(args), **_common(args, on_event if args.fix else lambda _: None)}
    report = api.doctor(args.recipe, fix=args.fix, store=args.store, **options)
    if args.markdown:
        return CommandResult(
            report, markdown(report), {"markdown": markdown(report)}, complete=True
        )
    return CommandResult(report, screen(report))


def explain(args: Namespace, on_event: Listener) -> CommandResult:
    if args.log == "-" and sys.stdin is None:
        raise UsageError("Standard input is closed, so there is no log to read. Name a file.")
    if args.log == "-" and sys.stdin.isatty():
        print("Paste the log, then press Ctrl-D.", file=sys.stderr)
    log = sys.stdin.buffer if args.log == "-" else Path(args.log)
    report = api.explain(log, python=args.python, venv=args.venv)
    return CommandResult(
        report, "" if report.findings else "This log shows no install fault that installkit knows."
    )


def bundle(args: Namespace, on_event: Listener) -> CommandResult:
    from installkit.commands.bundle import make_bundle

    if bool(args.recipe) == bool(args.files):
        raise UsageError("Name a recipe, or a file of requirements with -r.")
    request = Request(args.recipe, args.python, args.venv, _settings(args), on_event)
    if args.files:
        from installkit.commands.install import recipe_of_requirements

        recipe = recipe_of_requirements((), args.files, (), _settings(args), upgrade=False)
        request = Request(recipe, args.python, args.venv, None, on_event)
    output, report = Path(args.output).absolute(), Report("bundle")
    is_for_another_host = args.python_version or args.glibc
    options = Options(
        offline=args.offline,
        wheelhouse=wheelhouse_path(args.wheelhouse),
        store=store_address(args.store),
        mode=Mode.BUNDLE,
        bundles_builds=args.built,
        glibc=(args.glibc or find_system().glibc) if is_for_another_host else "",
        skip=[canonical(name) for names in args.skip for name in names.split(",")],
    )
    with open_session(request, options, report, keeps_logs=True) as session:
        make_bundle(session, output, args.python_version)
    files = [path for path in output.rglob("*") if path.is_file()]
    total = sum(path.stat().st_size for path in files)
    text = f"{output}: {counted(len(files), 'file')}, {size(total)}."
    return CommandResult(
        report, text, {"files": sorted(str(path.relative_to(output)) for path in files)}
    )


def cache(args: Namespace, _: Listener) -> CommandResult:
    from installkit.cache import pruning as cache_upkeep

    if args.action == "push":
        return _push(args)
    if args.store or args.store_option:
        raise UsageError(f"`cache {args.action}` takes no store.")
    report = Report("cache")
    with reporting(report):
        pruning = args.action == "prune"
        days = 0 if args.all else float(args.older_than)
        entries = (
            cache_upkeep.prune(days, report.findings.append) if pruning else cache_upkeep.entries()
        )
    lines = [
        f"{entry.kind:10} {size(entry.bytes):>8}  {entry.last_used}  {entry.name}"
        for entry in entries
    ]
    total = size(sum(entry.bytes for entry in entries))
    lines.append(f"{total} {'removed from' if pruning else 'in'} {cache_root()}")
    return CommandResult(
        report,
        "\n".join(lines),
        {"path": str(cache_root()), "entries": [vars(entry) for entry in entries]},
    )


def _job_variables(target: Target) -> dict[str, str]:
    from installkit.commands.run_time_compilers import job_variables  # slow to import

    return job_variables(target, os.environ)


def env(args: Namespace, on_event: Listener) -> CommandResult:
    report = Report("env")
    with reporting(report):
        target = _existing_target(args, on_event)
        variables = _job_variables(target)
        if args.env_file:
            path = Path(args.env_file)
            report.changed, report.findings = update_env_file(path, variables, ENV_FILE_MALFORMED)
    return CommandResult(report, render(variables, args.format), {"env": variables})


def execute(args: Namespace, on_event: Listener) -> CommandResult:
    from installkit.cli.execution import is_interactive, run_and_explain

    with reporting(Report("exec")):
        target = _existing_target(args, on_event)
        env = {**os.environ, **_job_variables(target)}
    if args.no_explain or is_interactive(args.argv):
        complaint = exec_process(args.argv, env)
    else:
        complaint = run_and_explain(args.argv, env, target)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # they were reset for the command
        signal.signal(number, signal.SIG_IGN)
    return CommandResult(Report("exec", error={"kind": "cannot-run", "message": complaint}))


def recipes(args: Namespace, _: Listener) -> CommandResult:
    from installkit.commands.remedies import builds_of

    lines, listed = [], []
    for recipe in map(api.load_recipe, [args.recipe] if args.recipe else shipped_names()):
        lines.append(f"{recipe.name}: {recipe.description}")
        for name, variable in recipe.declared.items():
            choices = f" ({', '.join(variable.choices)})" if variable.choices else ""
            lines.append(
                f"    {f'{name}={variable.default}':24} {variable.description}{choices}".rstrip()
            )
        lines.append("")
        variables = {
            name: {**vars(variable), "choices": list(variable.choices)}
            for name, variable in recipe.declared.items()
        }
        about = {"name": recipe.name, "description": recipe.description, "path": str(recipe.path)}
        files, packages = list(map(str, own_files(recipe))), list(builds_of(recipe))
        listed.append({**about, "vars": variables, "files": files, "packages": packages})
    return CommandResult(Report("recipes"), "\n".join(lines).rstrip(), {"recipes": listed})


def schema(_: Namespace, __: Listener) -> CommandResult:
    return CommandResult(
        Report("schema"), json.dumps(json_schema(), indent=2), {"schema": json_schema()}
    )


HANDLERS: dict[str, Callable[[Namespace, Listener], CommandResult]] = {
    "setup": setup,
    "install": install,
    "status": status,
    "uninstall": uninstall,
    "rollback": rollback,
    "lock": lock,
    "apply": apply,
    "plan": plan,
    "verify": verify,
    "doctor": doctor,
    "explain": explain,
    "env": env,
    "exec": execute,
    "bundle": bundle,
    "cache": cache,
    "recipes": recipes,
    "schema": schema,
}
