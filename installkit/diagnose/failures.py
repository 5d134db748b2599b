"""Turn a failed command's output into findings."""

from __future__ import annotations

from collections.abc import Iterable

from installkit.diagnose.first_error import first_error
from installkit.model.findings import Finding


def diagnose_failure(
    summary: str, lines: Iterable[str], last_line: str = "", fallback: str = "step-failed"
) -> list[Finding]:
    first = first_error(lines)
    return [Finding(fallback, "error", summary, list(filter(None, [first[1] if first else last_line])))]
