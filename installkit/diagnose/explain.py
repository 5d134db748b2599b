"""Name the root cause in a log, with its consequences beneath it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO

import yaml

from installkit.diagnose.causes import Cause, catalogue, recipe_files
from installkit.diagnose.findings import warning
from installkit.diagnose.phrases import Phrase
from installkit.diagnose.reading import text_blocks
from installkit.diagnose.scanning import Occurrence, Scanner
from installkit.diagnose.signs import Sign, compile_signs
from installkit.model.actions import Apply, Doctor
from installkit.model.findings import Finding
from installkit.model.records import dataclass

_SUCCESS = Phrase("Successfully built")
_LAST_LINES = 6
_MALFORMED = (OSError, ValueError, TypeError, LookupError, AttributeError, re.error, yaml.YAMLError)

_Seen = Mapping[Phrase, Occurrence]


@dataclass(frozen=True)
class _Match:
    cause: Cause
    occurrence: Occurrence
    values: Mapping[str, str]
    weak: bool

    @property
    def quoted(self) -> str:
        return f"line {self.occurrence.line}: {self.occurrence.text}"


def checked_catalogue(extra: Sequence[Path]) -> tuple[dict[str, Cause], list[Finding]]:
    """Return the catalogue with the `extra` files that are valid, and a warning for each other."""
    valid: list[Path] = []
    problems = []
    for path in extra:
        try:
            for cause in catalogue([*valid, path]).values():
                cause.finding("error", ())
                compile_signs(cause.signs)
        except _MALFORMED as error:
            evidence = [" ".join(f"{type(error).__name__}: {error}".split())]
            problems.append(warning("causes-invalid", f"{path} is not valid", evidence))
        else:
            valid.append(path)
    return catalogue(valid), problems


def explain_stream(stream: IO[bytes], causes: Sequence[Path] = ()) -> list[Finding]:
    """`causes` are a user's files of entries, which are used beside the shipped ones."""
    entries, problems = checked_catalogue(causes)
    signs = {id: compile_signs(cause.signs) for id, cause in entries.items()}
    recipes = [Phrase(name) for name in recipe_files("causes.yaml")]
    seen = _scan(stream, [sign for some in signs.values() for sign in some], recipes)
    matches = [match for id in entries if (match := _match(entries[id], signs[id], seen))]
    findings = _findings(matches, succeeded=_SUCCESS in seen)
    if named := [recipe for recipe in recipes if recipe in seen]:
        first = min(named, key=lambda recipe: seen[recipe].line)
        findings = [_suggesting(first.text, finding) for finding in findings]
    return [*findings, *problems]


def _suggesting(recipe: str, finding: Finding) -> Finding:
    """With no target to ask, the package that the log names first is the best guess of a recipe."""
    actions = []
    for action in finding.actions:
        if isinstance(action, (Apply, Doctor)) and not action.package and not action.recipe:
            action = replace(action, recipe=recipe)
        actions.append(action)
    return finding.with_actions(actions)


def _findings(matches: Sequence[_Match], *, succeeded: bool) -> list[Finding]:
    in_order = sorted(matches, key=lambda match: match.occurrence.line)
    symptoms = [match for match in in_order if match.cause.likely]
    noise = [match for match in in_order if match.cause.noise]
    causes = [match for match in in_order if not match.cause.likely and not match.cause.noise]
    if succeeded or any(not match.weak for match in causes):
        causes = [match for match in causes if not match.weak]
    if not causes and symptoms:
        return [_symptom_only([match for match in matches if match.cause.likely], symptoms)]
    if not causes:
        return [match.cause.finding("info", [match.quoted]) for match in noise]

    outranked = {id for match in causes for id in match.cause.outranks}
    roots = [match for match in causes if match.cause.id not in outranked] or causes
    effects = [match for match in causes if match not in roots]
    effects += [match for match in symptoms if not match.weak]
    consequences = dict.fromkeys(
        f"and so, {match.quoted}"
        for match in effects
        if match.occurrence.line != roots[0].occurrence.line
    )
    first, *others = (m.cause.finding("error", [m.quoted], **m.values) for m in roots)
    return [replace(first, evidence=[*first.evidence, *consequences]), *others]


def _scan(stream: IO[bytes], signs: Sequence[Sign], others: Iterable[Phrase]) -> _Seen:
    by_phrase = {sign.phrase: sign for sign in signs}
    anywhere = [sign.phrase for sign in signs if not sign.at_end]
    at_end = [sign.phrase for sign in signs if sign.at_end]
    conditions = [phrase for sign in signs for phrase in (*sign.beside, *sign.without)]

    def accepts(phrase: Phrase, captures: Mapping[str, str]) -> bool:
        return phrase not in by_phrase or by_phrase[phrase].accepts(captures)

    scanner = Scanner([*anywhere, *conditions, *others, _SUCCESS], accepts)
    for block in text_blocks(stream):
        scanner.feed(block)
    tail = scanner.finish()
    last = tail.rstrip().split("\n")[-_LAST_LINES:]
    last_line = scanner.lines - tail[len(tail.rstrip()) :].count("\n")
    ending = Scanner(at_end, accepts)
    ending.examine("\n".join(last), last_line - len(last) + 1, at_end)
    return {**scanner.seen, **ending.seen}


def _match(cause: Cause, signs: Sequence[Sign], seen: _Seen) -> _Match | None:
    """Return where the log shows the cause, by its first strong sign or else its first weak one."""
    shown = [(sign, values) for sign in signs if (values := _values(sign, seen)) is not None]
    if not shown:
        return None
    shown.sort(key=lambda pair: (pair[0].weak, seen[pair[0].phrase].line))
    merged = {name: value for _, values in reversed(shown) for name, value in values.items()}
    best = shown[0][0]
    return _Match(cause, seen[best.phrase], merged, best.weak)


def _values(sign: Sign, seen: _Seen) -> dict[str, str] | None:
    """Return what the sign captured, or None when the log does not show it."""
    if sign.phrase not in seen or any(phrase in seen for phrase in sign.without):
        return None
    beside = [seen[phrase] for phrase in sign.beside if phrase in seen]
    if sign.beside and not beside:
        return None
    values: dict[str, str] = {}
    for occurrence in (*beside, seen[sign.phrase]):
        values.update(occurrence.captures)
    return values if sign.accepts(values) else None


def _symptom_only(by_catalogue: Sequence[_Match], by_line: Sequence[_Match]) -> Finding:
    # A recipe's symptom is more specific than a general one.
    best = min(by_catalogue, key=lambda match: (match.weak, match.cause.group == "_symptoms"))
    evidence = list(dict.fromkeys(match.quoted for match in (best, *by_line)))
    finding = best.cause.finding("warning", evidence, **best.values)
    return warning(
        "symptom-only",
        f"{finding.summary}; the log does not show why",
        evidence,
        remedy=f"Likely causes: {', '.join(best.cause.likely)}. {finding.remedy}",
        actions=finding.actions,
    )
