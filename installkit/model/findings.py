"""Something that the user should know, with what to do about it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from installkit.model.actions import Action
from installkit.model.secrets import redact

Severity = Literal["error", "warning", "info"]
ANY_PACKAGE = "*"  # the recipe in the commands is only an example


@dataclass(frozen=True)
class Finding:
    id: str
    severity: Severity
    summary: str
    evidence: Sequence[str] = ()
    remedy: str = ""
    commands: Sequence[str] = ()
    # The package whose recipe the commands must name; empty when they name the right one.
    package: str = field(default="", repr=False)
    actions: Sequence[Action] = field(default=(), repr=False, hash=False)

    def __post_init__(self) -> None:
        for name in ("summary", "remedy"):
            object.__setattr__(self, name, redact(getattr(self, name)))
        for name in ("evidence", "commands"):
            object.__setattr__(self, name, tuple(map(redact, getattr(self, name))))

    def to_dict(self) -> dict[str, Any]:
        public = {
            name: value for name, value in vars(self).items() if name not in ("package", "actions")
        }
        return {**public, "evidence": list(self.evidence), "commands": list(self.commands)}


def ranked(findings: Iterable[Finding]) -> list[Finding]:
    """Drop repeats and put errors first. Within a severity the order stays, and with it the root cause."""
    return sorted(
        dict.fromkeys(findings),
        key=lambda finding: ("error", "warning", "info").index(finding.severity),
    )


def errors(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity == "error"]
