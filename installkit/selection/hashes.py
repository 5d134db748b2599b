"""Hold the packages to install to the hashes in the requirements, as pip does."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from installkit.diagnose.findings import error
from installkit.model import digest
from installkit.model.errors import refusal
from installkit.model.wording import abbreviate
from installkit.packages.files import Package
from installkit.packages.index import Index
from installkit.packages.pip import checksum_error
from installkit.process.reporter import Reporter
from installkit.project.wanted import Wanted


def allowed_hashes(stated: Sequence[Wanted]) -> dict[str, list[str]]:
    """Return each package's hashes. Of two lists for one package, both must have a hash."""
    allowed: dict[str, list[str]] = {}
    for wanted in (wanted for wanted in stated if wanted.hashes):
        earlier = allowed.get(wanted.name, wanted.hashes)
        allowed[wanted.name] = [one for one in earlier if one in wanted.hashes]
    return allowed


def checked(
    packages: Sequence[Package],
    allowed: Mapping[str, Sequence[str]],
    exempt: Collection[str],
    index: Index,
    reporter: Reporter,
) -> list[Package]:
    """Return the packages, each tied to its hash. `exempt` ones need none."""
    lacking = [one for one in packages if one.name not in allowed and one.name not in exempt]
    if pins := [f"{one.name}=={one.version}" for one in lacking]:
        summary = f"The requirements have hashes, but none for {abbreviate(pins)}"
        raise refusal(error("hashes-missing", summary, pins))
    tied = []
    for package in packages:
        file = package.file
        if package.name in allowed:
            found = file.sha256 or digest.of_file(index.fetch(file, reporter))
            if found not in allowed[package.name]:
                raise checksum_error(file, abbreviate(allowed[package.name], 2), found)
            file = replace(file, sha256=found)
        tied.append(replace(package, file=file))
    return tied
