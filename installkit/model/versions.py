"""Versions compared to the precision that a limit states: 12.2 is `== 12` and `<= 12`."""

from __future__ import annotations

import operator
import re

Release = tuple[int, ...]

OPERATORS = {
    "==": operator.eq,
    "!=": operator.ne,
    ">=": operator.ge,
    "<=": operator.le,
    ">": operator.gt,
    "<": operator.lt,
}
_NUMBERS = r"[0-9]{1,18}(?:\.[0-9]{1,18})*"
_LIMIT = rf"\s*(==|!=|>=|<=|>|<)?\s*({_NUMBERS})\s*"
LIMITS_PATTERN = rf"{_LIMIT}(?:,{_LIMIT})*"


def release(version: str) -> Release:
    """Return a version's leading numbers: (2, 1, 0) for `2.1.0a0+32f93b1`, () for other text."""
    found = re.fullmatch(rf"v?({_NUMBERS})(?:(?:[.+-]|a[0-9]|b[0-9]|rc[0-9]).*)?", version.strip())
    return tuple(map(int, found[1].split("."))) if found else ()


def compare(left: str, comparison: str, right: str) -> bool:
    """Compare as versions where both sides are versions, else as text, which has no order."""
    have, limit = release(left), release(right)
    if have and limit:
        return bool(OPERATORS[comparison]((have + (0,) * len(limit))[: len(limit)], limit))
    return comparison in ("==", "!=") and bool(OPERATORS[comparison](left, right))


def satisfies(version: str, limits: str) -> bool:
    """Whether `version` meets limits such as `>=5,<13`. A bare number means `==`."""
    return all(
        compare(version, comparison or "==", limit)
        for comparison, limit in re.findall(_LIMIT, limits)
    )
