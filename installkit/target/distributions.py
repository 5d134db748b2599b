"""The distributions installed in a target, read from their metadata folders."""

from __future__ import annotations

import csv
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from installkit.host.search import text_of


def canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def requirements_in(metadata: str) -> list[str]:
    return re.findall(r"(?m)^Requires-Dist: *(.+?)\r?$", metadata.partition("\n\n")[0])


@dataclass(frozen=True)
class Distribution:
    name: str
    version: str
    info: Path

    def requirements(self) -> list[str]:
        return requirements_in(text_of(self.info / "METADATA"))

    def files(self) -> set[Path]:
        """What its installer recorded, and the metadata folder itself."""
        record = text_of(self.info / "RECORD").replace("\0", "").splitlines()
        paths = [self.info.parent / row[0] for row in csv.reader(record) if row]
        paths += [self.info / line for line in text_of(self.info / "installed-files.txt").splitlines()]
        paths += self.info.rglob("*") if self.info.is_dir() else [self.info]
        return {Path(os.path.normpath(path)) for path in paths}


def installed_in(site_dirs: Iterable[Path]) -> dict[str, list[Distribution]]:
    """By name; the one that an import finds comes first."""
    found: dict[str, list[Distribution]] = {}
    for site in {os.path.realpath(site): site for site in site_dirs if os.path.isdir(site)}.values():
        for entry in sorted(os.listdir(site)):
            if named := re.fullmatch(r"(\w[\w.-]*?)-([0-9][^-]*)(?:-py.*)?\.(?:dist|egg)-info", entry):
                found.setdefault(canonical(named[1]), []).append(
                    Distribution(canonical(named[1]), named[2], site / entry)
                )
    return found
