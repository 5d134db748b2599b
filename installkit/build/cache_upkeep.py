"""List and prune the cache. No install depends on it."""

from __future__ import annotations

import contextlib
import shutil
import time
from dataclasses import dataclass
from pathlib import Path

from installkit.build.wheel_cache import read_manifest
from installkit.host.search import glob
from installkit.target.locks import try_lock
from installkit.target.places import cache_root, sweep

_AREAS = ("wheels", "sources", "downloads", "tools")
_DAY = 24 * 3600


@dataclass(frozen=True)
class Entry:
    kind: str
    name: str
    bytes: int
    last_used: str
    path: str


def _entry(path: Path) -> Entry:
    files = [file for file in (path, *path.rglob("*")) if file.is_file() and not file.is_symlink()]
    name = files[0].name if path.parent.name == "sources" and files else path.name
    if wheel := read_manifest(path):
        shown = ("torch", "cuda_archs", "mpi", "ops", "compiler")
        name = f"{wheel.path.name} ({'; '.join(f'{part} {wheel.key[part]}' for part in shown if part in wheel.key)})"
    used = time.strftime("%Y-%m-%d", time.localtime(path.stat().st_mtime))
    return Entry(path.parent.name, name, sum(file.stat().st_size for file in files), used, str(path))


def entries() -> list[Entry]:
    paths = [path for area in _AREAS for path in glob(cache_root() / area, "*")]
    return [_entry(path) for path in paths if path.suffix != ".lock"]


def prune(days: float) -> list[Entry]:
    """Remove what is damaged or has not been used for `days`, unless an apply is filling it now."""
    sweep(cache_root() / "work")
    removed = []
    for entry in entries():
        path = Path(entry.path)
        if path.suffix != ".corrupt" and time.time() - path.stat().st_mtime < days * _DAY:
            continue
        with contextlib.ExitStack() as stack:
            lock = path.with_name(f"{path.name}.lock")
            if not lock.exists() or try_lock(stack.enter_context(lock.open("r+b")).fileno()):
                shutil.rmtree(path) if path.is_dir() else path.unlink()
                removed.append(entry)
    return removed
