"""Source edits: literal text, replaced exactly once."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from installkit.diagnose.findings import error
from installkit.model.errors import StepError
from installkit.model.records import dataclass


@dataclass(frozen=True)
class Edit:
    """One replacement in one file of a source."""

    file: str
    old: str
    new: str
    reason: str
    origin: str = ""  # where the recipe states it


def apply_edits(root: Path, edits: Sequence[Edit]) -> None:
    """Every edit that does not fit is reported, not only the first."""
    findings = []
    for edit in edits:
        if problem := _apply(root, edit):
            summary = f"The edit of {edit.file} does not fit: {problem}"
            evidence = [f"{edit.origin}: {edit.reason}", f"old text: {edit.old.strip()[:200]}"]
            findings.append(error("edit-mismatch", summary, evidence))
    if findings:
        raise StepError(findings[0].summary, findings)


def _apply(root: Path, edit: Edit) -> str:
    """Make the edit, or return why it does not fit."""
    path = (root / edit.file).resolve()
    if not path.is_relative_to(root.resolve()):  # guard: edit-outside-source
        return "it is outside the source folder"
    if not path.is_file():
        return "there is no such file"
    content, old, new = path.read_bytes(), edit.old.encode(), edit.new.encode()
    if old not in content and b"\r\n" in content:
        old, new = old.replace(b"\n", b"\r\n"), new.replace(b"\n", b"\r\n")
    if (count := content.count(old)) != 1:
        return f"its old text is there {count} times" if count else "its old text is not there"
    path.write_bytes(content.replace(old, new))
    return ""
