"""Which requirements apply to a target, and which versions meet them. Slow to import."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Sequence

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from installkit.target.interpreter import Target


def applicable(
    lines: Sequence[str], target: Target, extras: frozenset[str] = frozenset()
) -> list[Requirement]:
    """Return the valid requirements whose markers hold for the target, with these extras."""
    markers = {
        "python_version": target.short_version,
        "python_full_version": target.version,
        "implementation_version": target.version,
        "platform_machine": os.uname().machine,
    }
    environments = [{**markers, "extra": extra} for extra in ("", *extras)]
    found = []
    for line in lines:
        with contextlib.suppress(InvalidRequirement):
            requirement = Requirement(line)
            if not requirement.marker or any(map(requirement.marker.evaluate, environments)):
                found.append(requirement)
    return found


def admits(specifier: SpecifierSet, version: str) -> bool:
    """Whether the version meets the specifier. A vendor's 2.1.0a0 counts as 2.1.0."""
    try:
        parsed = Version(version)
    except InvalidVersion:
        return not specifier
    return any(specifier.contains(form, prereleases=True) for form in (parsed, parsed.base_version))
