"""Built wheels, addressed by everything that shapes the binary."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from installkit.host.search import glob
from installkit.model import digest
from installkit.target import storage
from installkit.target.locks import locked
from installkit.target.places import cache_area, cache_root

MANIFEST = "wheel.json"
BUNDLED = "built"  # the folder of a wheelhouse that holds entries like the cache's
_FIELDS = ("sha256", "key", "inputs", "facts", "host_dirs")


@dataclass(frozen=True)
class BuiltWheel:
    path: Path
    sha256: str
    key: Mapping[str, str]
    inputs: Mapping[str, str]  # the part of the key that an install must match
    facts: Mapping[str, str]  # the toolchain that built it
    host_dirs: Sequence[str] = ()

    def is_whole(self) -> bool:
        return self.path.is_file() and digest.of_file(self.path) == self.sha256


def entry_name(key: Mapping[str, str]) -> str:
    return f"{key['package']}-{digest.of_data(key)}"


def read_manifest(folder: Path) -> BuiltWheel | None:
    data = storage.load(folder / MANIFEST)
    if not data:
        return None
    return BuiltWheel(folder / Path(data["file"]).name, *(data[name] for name in _FIELDS))


def look_up(key: Mapping[str, str]) -> BuiltWheel | None:
    """None when the entry is missing or damaged, or needs a host folder that is not here."""
    wheel = read_manifest(cache_root() / "wheels" / entry_name(key))
    return wheel if wheel and wheel.is_whole() and all(map(os.path.isdir, wheel.host_dirs)) else None


def bundled(wheelhouse: Path | None) -> list[BuiltWheel]:
    return list(filter(None, map(read_manifest, glob(wheelhouse, f"{BUNDLED}/*")))) if wheelhouse else []


def holding(key: Mapping[str, str], say: Callable[[str], object]) -> contextlib.AbstractContextManager[None]:
    """Whoever holds this builds the wheel; the others wait and find it."""
    return locked(cache_area("wheels") / f"{entry_name(key)}.lock", f"the cached build of {key['package']}", say)


def store(wheel: BuiltWheel, parent: Path | None = None) -> BuiltWheel:
    """The manifest is written last, so a kill leaves an entry that is simply not there."""
    folder = (parent or cache_area("wheels")) / entry_name(wheel.key)
    old = read_manifest(folder)
    if folder.exists() and not (old and old.is_whole()):
        shutil.rmtree(folder.with_name(f"{folder.name}.corrupt"), ignore_errors=True)
        storage.set_aside(folder)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    shutil.copyfile(wheel.path, folder / wheel.path.name)
    storage.save(folder / MANIFEST, {"file": wheel.path.name, **{name: getattr(wheel, name) for name in _FIELDS}})
    return replace(wheel, path=folder / wheel.path.name)
