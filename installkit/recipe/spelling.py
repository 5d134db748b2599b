"""Upstream's own environment variables, whose builds ignore a misspelt name and die late on a misspelt value."""

from __future__ import annotations

import functools
import json

from installkit.model.wording import suggestion
from installkit.recipe.shipped import FOLDER


@functools.cache
def _known() -> dict[str, dict[str, list[str]]]:
    """By prefix, then by the rest of the name: the values that it takes, or none for any."""
    known: dict[str, dict[str, list[str]]] = json.loads(
        (FOLDER / "data/variables.json").read_bytes()
    )
    return known


def upstream_prefixes() -> list[str]:
    return list(_known())


def misspelling(name: str, value: str | None) -> tuple[str, str] | None:
    """The cause and a suggestion."""
    for prefix, variables in _known().items():
        values = (
            variables.get(name.upper().removeprefix(prefix))
            if name.upper().startswith(prefix)
            else None
        )
        if values is not None and name != name.upper():
            return f"{name} would be ignored, as names are case-sensitive", f"Write {name.upper()}."
        if values and value is not None and value not in values:
            return f"{name} cannot be '{value}'", suggestion(value, values)
    return None
