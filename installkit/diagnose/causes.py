"""The catalogue: causes, and the symptoms that follow from several of them."""

from __future__ import annotations

import functools
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from installkit.diagnose.phrases import Phrase, alternatives
from installkit.model.findings import ANY_PACKAGE, Finding, Severity
from installkit.model.versions import release

FOLDER = Path(__file__).with_name("catalogue")
_FIELD = re.compile(r"(?<!\$)\{(\w+)(?:\|([^}]*))?\}")


@dataclass(frozen=True)
class Sign:
    phrase: Phrase
    beside: Sequence[Phrase] = ()  # one of these must be somewhere in the log too
    without: Sequence[Phrase] = ()
    holds: Mapping[str, str] = field(default_factory=dict)  # a pattern for a capture
    differ: Sequence[str] = ()  # two captured versions, and how many of their numbers to compare
    weak: bool = False  # healthy runs print it too, so it only counts when nothing else does
    at_end: bool = False

    def accepts(self, captures: Mapping[str, str]) -> bool:
        if self.differ and captures.keys() >= set(self.differ[:2]):
            one, other = (
                release(captures[name])[: int(self.differ[2])] for name in self.differ[:2]
            )
            if one == other:
                return False
        return all(
            re.search(pattern, captures.get(name, "")) for name, pattern in self.holds.items()
        )


@dataclass(frozen=True)
class Cause:
    id: str
    summary: str
    signs: Sequence[Sign]
    remedy: str
    commands: Sequence[str] = ()
    outranks: Sequence[str] = ()
    retry: str = "no"
    noise: bool = False
    likely: Sequence[str] = ()  # for a symptom: the causes behind it
    group: str = ""

    def finding(self, severity: Severity, evidence: Sequence[str], **values: object) -> Finding:
        """A command with a value that is not known is left out, so that every one can be pasted."""
        known = {name: str(value) for name, value in values.items() if value}
        commands = [
            _FIELD.sub(
                lambda found: shlex.quote(known[found[1]]) if found[1] in known else found[2],
                command,
            )
            for command in self.commands
            if all(found[1] in known or found[2] for found in _FIELD.finditer(command))
        ]
        summary, remedy = fill(self.summary, known), fill(self.remedy, known)
        package = ANY_PACKAGE if self.fits_any_package else ""
        return Finding(self.id, severity, summary, evidence, remedy, commands, package=package)

    @property
    def fits_any_package(self) -> bool:
        """Whether the commands name their recipe as `{recipe|example}`."""
        return any("{recipe|" in command for command in self.commands)


def fill(text: str, known: Mapping[str, str]) -> str:
    """`{name|otherwise}` becomes the value, or `otherwise`."""
    return " ".join(_FIELD.sub(lambda found: known.get(found[1], found[2] or ""), text).split())


def _signs(entries: Sequence[Any]) -> list[Sign]:
    signs = []
    for stated in entries:
        entry: Mapping[str, Any] = {"text": stated} if isinstance(stated, str) else stated
        beside, without = (
            [_mark(text) for mark in entry.get(key, ()) for text in alternatives(mark)]
            for key in ("beside", "without")
        )
        flags = {key: entry.get(key) == "yes" for key in ("weak", "at_end")}
        for text in alternatives(entry["text"]):
            signs.append(
                Sign(
                    Phrase(text),
                    beside,
                    without,
                    entry.get("holds", {}),
                    entry.get("differ", ()),
                    **flags,
                )
            )
    return signs


_mark = functools.cache(Phrase)


@functools.cache
def _load(pattern: str) -> dict[str, Cause]:
    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
    return {
        name: Cause(
            name,
            **{**entry, "signs": _signs(entry.get("signs", ())), "noise": "noise" in entry},
            group=path.stem,
        )
        for path in sorted(FOLDER.glob(pattern))
        for name, entry in yaml.load(path.read_bytes(), loader).items()
    }


def causes() -> dict[str, Cause]:
    return _load("[!_]*.yaml")


def symptoms() -> dict[str, Cause]:
    return _load("_symptoms.yaml")
