"""Keeps credentials out of logs, reports and stored files."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping

MASK = "****"
_SECRET_NAME = re.compile(
    r"(?i)token(?!iz)|secret|passw(or)?d|passphrase|credential|api_?key|(^|[_-])(key|pass|auth|pat)$"
)
_SHORTEST_SECRET = 4  # masking a value such as "1" would only garble the log
_URL_PARTS = (
    (re.compile(r"(?<=://)[^\s/]{1,2048}(?=@)"), MASK),
    (
        re.compile(r"(?i)([?&][\w-]{0,40}(?:token|key|secret|password|sig|signature|auth|credential)=)[^\s&#'\"]+"),
        rf"\1{MASK}",
    ),
    (re.compile(r"(://[^\s/]{1,255}/(?:t|token|tokens)/)[^\s/]+"), rf"\1{MASK}"),
)
_known: tuple[str, ...] = ()


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def remember(*values: str) -> None:
    """Mask these values from now on, wherever they appear."""
    global _known
    lines = {line for value in values for line in value.splitlines() if len(line) >= _SHORTEST_SECRET}
    if not lines.issubset(_known):
        _known = tuple(sorted(lines.union(_known), key=len, reverse=True))


def remember_named(variables: Mapping[str, str]) -> None:
    """Remember the values of the variables that are named like secrets, bar switches and the paths of files."""
    remember(
        *(
            value
            for name, value in variables.items()
            if is_secret_name(name)
            and value.lower() not in ("true", "false", "none", "auto")
            and not (value.startswith("/") and os.path.exists(value))
        )
    )


def redact(text: str) -> str:
    for value in _known:
        text = text.replace(value, MASK)
    if "://" in text or "?" in text:
        for pattern, replacement in _URL_PARTS:
            text = pattern.sub(replacement, text)
    return text
