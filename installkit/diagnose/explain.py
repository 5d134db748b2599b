"""Name the root cause in a log. What follows from it is folded beneath it, and nothing is guessed."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import IO

from installkit.diagnose.causes import Cause, Sign, causes, symptoms
from installkit.diagnose.phrases import Phrase
from installkit.diagnose.reading import text_blocks
from installkit.diagnose.scanning import Scanner, Sighting
from installkit.model.findings import Finding

_SUCCESS = Phrase("Successfully built")
_LAST_LINES = 6


@dataclass(frozen=True)
class _Match:
    cause: Cause
    sighting: Sighting
    values: Mapping[str, str]
    weak: bool

    @property
    def quoted(self) -> str:
        return f"line {self.sighting.line}: {self.sighting.text}"


def explain_stream(stream: IO[bytes]) -> list[Finding]:
    seen = _scan(stream)
    found, effects = _matches(causes().values(), seen), _matches(symptoms().values(), seen)
    real = [match for match in found if not match.cause.noise]
    real = [match for match in real if not match.weak] or ([] if _SUCCESS in seen else real)
    outranked = {name for match in real for name in match.cause.outranks}
    roots = [match for match in real if match.cause.id not in outranked] or real
    if not roots:
        return (
            [_symptom_only(effects)]
            if effects
            else [m.cause.finding("info", [m.quoted]) for m in found if m.cause.noise]
        )
    findings = [match.cause.finding("error", [match.quoted], **match.values) for match in roots]
    folded = [match for match in real if match not in roots] + [
        match for match in effects if not match.weak
    ]
    consequences = [
        f"and so, {match.quoted}"
        for match in folded
        if match.sighting.line != roots[0].sighting.line
    ]
    return [
        replace(findings[0], evidence=[*findings[0].evidence, *dict.fromkeys(consequences)]),
        *findings[1:],
    ]


def _scan(stream: IO[bytes]) -> dict[Phrase, Sighting]:
    signs = {
        sign.phrase: sign
        for cause in (*causes().values(), *symptoms().values())
        for sign in cause.signs
    }
    marks = [mark for sign in signs.values() for mark in (*sign.beside, *sign.without)]

    def accepts(phrase: Phrase, captures: Mapping[str, str]) -> bool:
        return phrase not in signs or signs[phrase].accepts(captures)

    scanner = Scanner(
        [*(phrase for phrase, sign in signs.items() if not sign.at_end), *marks, _SUCCESS], accepts
    )
    for block in text_blocks(stream):
        scanner.feed(block)
    tail = scanner.finish()
    last = tail.rstrip().split("\n")[-_LAST_LINES:]
    last_line = scanner.lines - tail[len(tail.rstrip()) :].count("\n")
    closing = [phrase for phrase, sign in signs.items() if sign.at_end]
    ending = Scanner(closing, accepts)
    ending.examine("\n".join(last), last_line - len(last) + 1, closing)
    return {**scanner.seen, **ending.seen}


def _matches(catalogue: Iterable[Cause], seen: Mapping[Phrase, Sighting]) -> list[_Match]:
    """In the order of the log, each cause by its first strong sign."""
    found = []
    for cause in catalogue:
        shown = [
            (sign, values) for sign in cause.signs if (values := _values(sign, seen)) is not None
        ]
        shown.sort(key=lambda pair: (pair[0].weak, seen[pair[0].phrase].line))
        if shown:
            merged = {
                name: value for _, values in reversed(shown) for name, value in values.items()
            }
            found.append(_Match(cause, seen[shown[0][0].phrase], merged, shown[0][0].weak))
    return sorted(found, key=lambda match: match.sighting.line)


def _values(sign: Sign, seen: Mapping[Phrase, Sighting]) -> dict[str, str] | None:
    """What the sign captured, or None when the log does not show it."""
    company = [seen[mark] for mark in sign.beside if mark in seen]
    if (
        sign.phrase not in seen
        or (sign.beside and not company)
        or any(mark in seen for mark in sign.without)
    ):
        return None
    values = {
        name: value
        for sighting in (*company, seen[sign.phrase])
        for name, value in sighting.captures.items()
    }
    return values if sign.accepts(values) else None


def _symptom_only(effects: list[_Match]) -> Finding:
    first = min(effects, key=lambda match: (match.weak, list(symptoms()).index(match.cause.id)))
    finding = first.cause.finding(
        "warning", list(dict.fromkeys(m.quoted for m in [first, *effects])), **first.values
    )
    likely = f"Likely causes: {', '.join(first.cause.likely)}. " if first.cause.likely else ""
    return replace(
        finding,
        id="symptom-only",
        summary=f"{finding.summary}; the log does not show why",
        remedy=likely + finding.remedy,
    )
