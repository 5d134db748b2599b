"""Run every check, and with a recipe, those that its apply would make."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from installkit.engine.doctor import default_mpi, default_toolchain, gpus, packages, surroundings
from installkit.engine.doctor.overview import overview
from installkit.engine.doctor.patient import Patient
from installkit.engine.doctor.remedies import for_target
from installkit.engine.executor import Executor
from installkit.model.errors import InstallkitError
from installkit.model.findings import Finding, errors, ranked
from installkit.model.report import Report
from installkit.process.parallel import run_parallel
from installkit.steps.context import Context

_LATER_CHECKS = (
    *packages.CHECKS,
    *default_mpi.CHECKS,
    *default_toolchain.CHECKS,
    *surroundings.CHECKS,
)


def _import_packages(patient: Patient) -> list[Finding]:
    return list(packages.imports(patient))


def _refusals(executor: Executor, patient: Patient) -> list[Finding]:
    try:
        if patient.context.steps:
            executor.plan()
    except InstallkitError as error:
        return error.report.findings
    return []


def examine(context: Context, report: Report) -> None:
    executor, patient = Executor(context, report), Patient(context)
    # These are cached before the threads share them.
    context.scratch, patient.host.gpus, context.receipts  # noqa: B018
    refusals, broken = run_parallel(
        [partial(_refusals, executor, patient), partial(_import_packages, patient)]
    )
    # In the order of cause and effect, so that the root comes first.
    found = [*(finding for check in gpus.CHECKS for finding in check(patient)), *broken]
    found += [finding for check in _LATER_CHECKS for finding in check(patient)]
    # Before they are merged, as each package's finding names its own recipe.
    found = for_target(found, context.recipe, context.target, context.options)
    report.findings = _one_for_each_cause([*refusals, *context.findings], found)
    context.findings.clear()
    report.changed, report.facts = False, overview(patient)
    if faults := errors(report.findings):
        report.error = {"kind": "prerequisite", "message": faults[0].summary}


def _one_for_each_cause(of_recipe: list[Finding], found: list[Finding]) -> list[Finding]:
    """The gravest of a cause's findings speaks for it, with the evidence of the others."""
    merged: dict[str, Finding] = {}
    for finding in ranked(found):
        first = merged.setdefault(finding.id, finding)
        evidence, commands = (
            [*dict.fromkeys([*getattr(first, key), *getattr(finding, key)])]
            for key in ("evidence", "commands")
        )
        merged[finding.id] = replace(first, evidence=evidence, commands=commands)
    stated = {(finding.id, finding.severity) for finding in of_recipe}
    own = [
        finding
        for finding in merged.values()
        if not stated & {(finding.id, finding.severity), (finding.id, "error")}
    ]
    return ranked([*own, *of_recipe])
