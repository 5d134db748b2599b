"""What installkit installed in a target, and whether it is still there."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from installkit.host.search import glob
from installkit.model import digest
from installkit.target import storage
from installkit.target.interpreter import Target


@dataclass
class Receipt:
    package: str
    version: str
    install_id: str  # new with every install, so that proofs of an earlier one do not count
    inputs: dict[str, str]  # what makes the install invalid when it changes
    variables: dict[str, str] = field(default_factory=dict)  # only to name what changed
    facts: dict[str, str] = field(default_factory=dict)  # the toolchain that built it
    requirements: list[str] = field(default_factory=list)
    dependencies: dict[str, str] = field(default_factory=dict)
    exports: dict[str, str] = field(default_factory=dict)  # the variables that it needs at run time
    files: dict[str, list[Any]] = field(default_factory=dict)  # path under the prefix: size, mtime, ctime, SHA-256
    recipe: str = ""  # a shipped recipe's name, or an absolute path
    settings: dict[str, str] = field(default_factory=dict)  # what --set changed, without secrets
    modules: list[str] = field(default_factory=list)  # those that its `import` proofs name

    def save(self, target: Target) -> None:
        storage.save(receipt_path(target, self.package), vars(self))

    def record_files(self, target: Target, paths: Iterable[Path]) -> None:
        self.files = {os.path.relpath(path, target.prefix): [*_stamp(path), digest.of_file(path)] for path in paths}

    def damage(self, target: Target, *, thorough: bool = False) -> list[str]:
        """Unless `thorough`, a file is only read when its size or times have moved."""
        found = []
        for name, (*stamp, checksum) in self.files.items():
            path = os.path.join(target.prefix, name)
            try:
                if (thorough or _stamp(path) != stamp) and digest.of_file(path) != checksum:
                    found.append(f"{_short(name)} was altered")
            except OSError:
                found.append(f"{_short(name)} is missing")
        return found


def _short(name: str) -> str:
    return name.rpartition("-packages/")[2]


def _stamp(path: Path | str) -> list[int]:
    status = os.stat(path)
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def receipt_path(target: Target, package: str) -> Path:
    return target.home / "packages" / f"{package}.json"


def load_receipts(target: Target) -> dict[str, Receipt]:
    stored = filter(None, map(storage.load, glob(target.home, "packages/*.json")))
    known = Receipt.__dataclass_fields__
    return {data["package"]: Receipt(**{key: data[key] for key in data if key in known}) for data in stored}
