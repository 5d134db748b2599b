"""A doctor's report as a screen, and as Markdown for a bug report."""

from __future__ import annotations

import contextlib
import getpass
import os
import re

from installkit.model.about import VERSION
from installkit.model.report import Report

_HEALTHY = "No fault found."


def _is_healthy(report: Report) -> bool:
    return all(finding.severity == "info" for finding in report.findings)


def screen(report: Report) -> str:
    lines = [
        f"{'' if number else name:10} {value}"
        for name, values in report.facts.items()
        for number, value in enumerate(values or ["none"])
    ]
    return "\n".join([*lines, *(["", _HEALTHY] if _is_healthy(report) else [""])])


def markdown(report: Report) -> str:
    lines = [f"### installkit {VERSION} doctor", "", "| Part | Found |", "|---|---|"]
    lines += [
        f"| {name} | {'<br>'.join(values).replace('|', '/') or 'none'} |"
        for name, values in report.facts.items()
    ]
    lines += ["", _HEALTHY] if _is_healthy(report) else []
    for finding in report.findings:
        lines += ["", f"**{finding.severity}** `{finding.id}`: {finding.summary}"]
        lines += ["", "```", *finding.evidence, "```"] if finding.evidence else []
    return anonymous("\n".join(lines))


def anonymous(text: str) -> str:
    """Without the names of the user, of other users' homes and of the host, and without addresses."""
    home = os.path.expanduser("~").rstrip("/")
    text = re.sub(rf"{re.escape(home)}(?![\w.-])", "~", text) if home else text
    text = re.sub(r"(/(?:home|users|Users)\d*/)[^/\s)]+", r"\1USER", text)
    text = re.sub(r"(?<![\w.=-])(?:10|172|192)(?:\.[0-9]{1,3}){3}(?![\w.])", "ADDRESS", text)
    node = os.uname().nodename
    names = {node: "HOST", node.partition(".")[0]: "HOST"}
    with contextlib.suppress(KeyError, OSError):
        names[getpass.getuser()] = "USER"
    for name, stand_in in names.items():
        if name not in ("root", "localhost", ""):
            text = re.sub(rf"(?<![A-Za-z0-9]){re.escape(name)}(?![A-Za-z0-9])", stand_in, text)
    return text
