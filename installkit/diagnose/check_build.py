"""The output of `horovodrun --check-build`, which exits 0 whatever it finds."""

from __future__ import annotations

import re


def parse_check_build(output: str) -> dict[str, set[str]]:
    """What is ticked, in lower case, under each of `frameworks`, `controllers` and `tensor operations`."""
    ticked: dict[str, set[str]] = {}
    section: set[str] = set()
    for heading, mark, name in re.findall(r"Available ([A-Za-z ]{1,20}):|\[([X ])\] (\w+)", output):
        if heading:
            section = ticked.setdefault(heading.lower(), set())
        elif mark == "X":
            section.add(name.lower())
    return ticked
