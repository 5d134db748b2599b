"""Find the wheels that a target still lacks for some requirements, leaving what is installed alone where it will do.

`pip install` could work this out too, but only while changing the target, outside our transaction.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from installkit.model.errors import failure
from installkit.model.findings import Finding
from installkit.target.distributions import Installed, canonical, requirements_in
from installkit.target.interpreter import Target
from installkit.target.wheels import wheel_metadata

__all__ = ["Closure", "Installed", "admits", "applicable", "check_requirements", "resolve", "walk"]

Fetch = Callable[[Sequence[Requirement]], Mapping[str, Path]]
_MOST_ROUNDS = 30


@dataclass
class Closure:
    versions: dict[str, str] = field(
        default_factory=dict
    )  # of everything that is required and provided for
    wheels: dict[str, Path] = field(default_factory=dict)  # those of them that must be installed
    unmet: list[Requirement] = field(default_factory=list)


def applicable(
    lines: Sequence[str], target: Target, extras: frozenset[str] = frozenset()
) -> list[Requirement]:
    markers = {"python_version": target.short_version, "python_full_version": target.version}
    markers |= {"implementation_version": target.version, "platform_machine": os.uname().machine}
    found = []
    for line in lines:
        with contextlib.suppress(InvalidRequirement):
            requirement = Requirement(line)
            marker = requirement.marker
            if not marker or any(
                marker.evaluate({**markers, "extra": extra}) for extra in ("", *extras)
            ):
                found.append(requirement)
    return found


def check_requirements(lines: Sequence[str], wheel: str) -> None:
    """Refuse a wheel with a requirement that cannot be read, which would otherwise go unmet."""
    for line in lines:
        try:
            Requirement(line)
        except InvalidRequirement as error:
            summary = f"{wheel} has a requirement that cannot be read: {line}"
            raise failure(
                Finding("wheel-invalid", "error", summary, str(error).splitlines()[:1])
            ) from error


def admits(specifier: SpecifierSet, version: str) -> bool:
    try:
        # A vendor's 2.1.0a0 is that release for our purposes.
        return any(
            specifier.contains(form, True)
            for form in (Version(version), Version(version).base_version)
        )
    except InvalidVersion:
        return not specifier


def walk(
    requirements: Sequence[str],
    target: Target,
    installed: Installed,
    wheels: Mapping[str, Path],
    fixed: Sequence[str],
) -> Closure:
    """The `fixed` packages are another step's business, whatever is asked of them."""
    closure = Closure()
    limits: dict[str, SpecifierSet] = {}
    seen = set()
    queue = applicable(requirements, target)
    while queue:
        requirement = queue.pop()
        name, extras = canonical(requirement.name), frozenset(requirement.extras)
        if name in fixed:
            continue
        limits[name] = limits.get(name, SpecifierSet()) & requirement.specifier
        if (name, extras) in seen:
            continue
        seen.add((name, extras))
        if name in wheels:
            closure.versions[name], closure.wheels[name] = (
                wheels[name].name.split("-")[1],
                wheels[name],
            )
            declared = requirements_in(wheel_metadata(wheels[name]))
            check_requirements(
                [line for line in declared if "extra" not in line], wheels[name].name
            )
            queue += applicable(declared, target, extras)
        elif name in installed and admits(limits[name], installed[name][0].version):
            closure.versions[name] = installed[name][0].version
            queue += applicable(installed[name][0].requirements(), target, extras)
    for name, specifier in sorted(limits.items()):
        if name not in closure.versions or not admits(specifier, closure.versions[name]):
            closure.unmet.append(Requirement(f"{name}{specifier}"))
    return closure


def resolve(
    requirements: Sequence[str],
    target: Target,
    installed: Installed,
    fetch: Fetch,
    fixed: Sequence[str] = (),
    given: Mapping[str, Path] | None = None,
) -> Closure:
    """Fetch level by level. What `fetch` cannot supply stays in `unmet`."""
    wheels = dict(given or {})
    for _ in range(_MOST_ROUNDS):
        closure = walk(requirements, target, installed, wheels, fixed)
        fetched = fetch(closure.unmet) if closure.unmet else {}
        if not fetched:
            return closure
        wheels.update(fetched)
    raise failure(
        Finding(
            "version-not-found", "error", f"No versions of {', '.join(fetched)} suit each other"
        )
    )
