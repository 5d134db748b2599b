"""Turn a failed command's output into findings: the cause if the catalogue knows it, else the first real error."""

from __future__ import annotations

import io
from pathlib import Path

from installkit.diagnose.first_error import first_error
from installkit.model.findings import Finding, errors
from installkit.process.run import Outcome


def diagnose_failure(
    summary: str, outcome: Outcome, fallback: str = "step-failed", log: Path | None = None
) -> list[Finding]:
    """`log` has the whole output, of which the outcome only keeps the end."""
    from installkit.diagnose.explain import (
        explain_stream,  # loads the catalogue, which a good run never needs
    )

    with log.open("rb") if log else io.BytesIO(outcome.output.encode(errors="replace")) as stream:
        causes = errors(explain_stream(stream))
        stream.seek(0)
        first = (
            None
            if causes
            else first_error(
                line.decode(errors="replace") for line in iter(lambda: stream.readline(4096), b"")
            )
        )
    last = outcome.last_line if outcome.output.strip() and not causes and not outcome.ok else ""
    return [*causes, Finding(fallback, "error", summary, list(filter(None, [first or last])))]
