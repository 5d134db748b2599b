"""The first line of a tool's output that states a real error."""

from __future__ import annotations

import re
from collections.abc import Iterable

_ERROR = re.compile(
    r"(?i:\berror\b[ \w]{0,12}:|\bfatal\b ?\w{0,8} {0,4}:)|CMake Error|\w(?:Error|Exception): "
    r"|undefined (?:reference|symbol)|multiple definition of|cannot find -l|Segmentation fault|Illegal instruction|NCCL WARN"
)
_CONSEQUENCE = re.compile(r"subprocess-exited-with-error|CalledProcessError|ld returned \d|[Ww]arning:|^\$ |^\s*raise ")


def first_error(lines: Iterable[str]) -> tuple[int, str] | None:
    """The line's number and text."""
    for number, line in enumerate(lines, 1):
        line = line[:2000]
        if _ERROR.search(line) and not _CONSEQUENCE.search(line):
            return number, line.strip()[:400]
    return None
