"""Make a finding. Its id must be in the catalogue, which has the remedy unless one is given."""

from __future__ import annotations

from collections.abc import Sequence

from installkit.model.actions import Action
from installkit.model.findings import Finding, Severity


def finding(
    severity: Severity,
    id: str,
    summary: str,
    evidence: Sequence[str] = (),
    *,
    remedy: str | None = None,
    actions: Sequence[Action] = (),
) -> Finding:
    return Finding(id, severity, summary, evidence, remedy or "", actions=tuple(actions))


def error(
    id: str,
    summary: str,
    evidence: Sequence[str] = (),
    *,
    remedy: str | None = None,
    actions: Sequence[Action] = (),
) -> Finding:
    return finding("error", id, summary, evidence, remedy=remedy, actions=actions)


def warning(
    id: str,
    summary: str,
    evidence: Sequence[str] = (),
    *,
    remedy: str | None = None,
    actions: Sequence[Action] = (),
) -> Finding:
    return finding("warning", id, summary, evidence, remedy=remedy, actions=actions)


def info(id: str, summary: str, evidence: Sequence[str] = ()) -> Finding:
    return finding("info", id, summary, evidence)
