"""`${name}` in recipe text. A substituted value is never split or expanded again."""

from __future__ import annotations

import re
from collections.abc import Callable

_TOKEN = re.compile(r"\$\$|\$\{([^}]*)(\}?)")


def references(text: str) -> list[str]:
    return [found[1] for found in _TOKEN.finditer(text) if found[2]]


def is_unclosed(text: str) -> bool:
    return any(found[0] != "$$" and not found[2] for found in _TOKEN.finditer(text))


def expand(text: str, look_up: Callable[[str], str]) -> str:
    return _TOKEN.sub(lambda found: "$" if found[0] == "$$" else look_up(found[1]), text)


def rename(text: str, new_name: Callable[[str], str]) -> str:
    """Return the text with each `${name}` referring to its new name."""
    return _TOKEN.sub(lambda found: f"${{{new_name(found[1])}}}" if found[2] else found[0], text)


def literal(text: str) -> str:
    """Return what expands to this very text."""
    return text.replace("$", "$$")
