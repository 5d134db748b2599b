"""Built wheels, addressed by everything that shapes the binary."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from installkit.model import digest
from installkit.target import storage
from installkit.target.locks import locked
from installkit.target.places import cache_area, cache_root

MANIFEST = "wheel.json"


@dataclass(frozen=True)
class BuiltWheel:
    path: Path
    sha256: str
    key: Mapping[str, str]
    facts: Mapping[str, str]  # the toolchain that built it
    host_dirs: tuple[str, ...] = ()

    def manifest(self) -> dict[str, object]:
        fields = {"sha256": self.sha256, "key": self.key, "facts": self.facts, "host_dirs": self.host_dirs}
        return {"file": self.path.name, **fields}


def entry_name(key: Mapping[str, str]) -> str:
    return f"{key['package']}-{digest.of_data(key)}"


def read_entry(folder: Path) -> BuiltWheel | None:
    """None when the entry is missing or damaged, or needs a host folder that is not here."""
    data = storage.load(folder / MANIFEST)
    if not data or not (folder / data["file"]).is_file() or digest.of_file(folder / data["file"]) != data["sha256"]:
        return None
    wheel = BuiltWheel(folder / data["file"], data["sha256"], data["key"], data["facts"], tuple(data["host_dirs"]))
    return wheel if all(map(os.path.isdir, wheel.host_dirs)) else None


def look_up(key: Mapping[str, str]) -> BuiltWheel | None:
    return read_entry(cache_root() / "wheels" / entry_name(key))


def holding(key: Mapping[str, str], say: Callable[[str], object]) -> contextlib.AbstractContextManager[None]:
    """Whoever holds this builds the wheel; the others wait and find it."""
    return locked(cache_area("wheels") / f"{entry_name(key)}.lock", f"the cached build of {key['package']}", say)


def store(wheel: BuiltWheel, parent: Path | None = None) -> BuiltWheel:
    """The manifest is written last, so a kill leaves an entry that is simply not there."""
    folder = (parent or cache_area("wheels")) / entry_name(wheel.key)
    if folder.exists() and not read_entry(folder):
        shutil.rmtree(folder.with_name(f"{folder.name}.corrupt"), ignore_errors=True)
        storage.set_aside(folder)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    shutil.copyfile(wheel.path, folder / wheel.path.name)
    storage.save(folder / MANIFEST, wheel.manifest())
    return BuiltWheel(folder / wheel.path.name, wheel.sha256, wheel.key, wheel.facts, wheel.host_dirs)
