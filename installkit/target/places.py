"""installkit's folders outside the target: the cache, the state folder and scratch space."""

from __future__ import annotations

import contextlib
import grp
import os
import pwd
import re
import shlex
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path

from installkit.model.errors import refusal
from installkit.model.findings import Finding
from installkit.model.wording import size
from installkit.target.interpreter import can_write
from installkit.target.locks import try_lock

TRUST = "INSTALLKIT_TRUST_CACHE"


def temporary_root() -> Path:
    """A private folder with a plain name, under TMPDIR if that will do."""
    candidates = [Path(os.path.abspath(os.environ.get("TMPDIR") or "/tmp")), Path("/tmp"), Path("/var/tmp")]
    for base in candidates:
        folder = base / f"installkit-{os.geteuid()}"
        with contextlib.suppress(OSError):
            if is_plain(folder):
                folder.mkdir(mode=0o700, exist_ok=True)
                if not folder.is_symlink() and not others_can_write(folder) and can_write(folder):
                    return folder
    remedy = "Set TMPDIR to a writable folder with no spaces in its path."
    raise refusal(Finding("disk-or-tmp-full", "error", "There is no temporary folder to work in", (), remedy))


def is_plain(path: Path) -> bool:
    """Upstream build scripts paste paths into shell commands and compiler flags."""
    return bool(re.fullmatch(r"[\w./+-]+", str(path), re.ASCII))


def _under_home(variable: str, default: str, leaf: str) -> Path:
    base = os.environ.get(variable, "")
    folder = Path(base if os.path.isabs(base) else os.path.expanduser(f"~/{default}")) / "installkit"
    return folder if folder.is_absolute() and can_write(folder) else temporary_root() / leaf


def state_root() -> Path:
    return _under_home("XDG_STATE_HOME", ".local/state", "state")


def cache_root() -> Path:
    if chosen := os.environ.get("INSTALLKIT_CACHE"):
        return Path(os.path.abspath(os.path.expanduser(chosen)))
    return _under_home("XDG_CACHE_HOME", ".cache", "cache")


def others_can_write(path: Path) -> bool:
    status = path.stat()
    if status.st_uid not in (0, os.geteuid()) or status.st_mode & stat.S_IWOTH:
        return True
    if not status.st_mode & stat.S_IWGRP:
        return False
    try:
        group, me = grp.getgrgid(status.st_gid), pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        return True
    return group.gr_name != me or bool(set(group.gr_mem) - {me})


def cache_findings() -> list[Finding]:
    root = cache_root()
    if not can_write(root):
        remedy = "Set INSTALLKIT_CACHE to a folder that you can write."
        return [Finding("cache-not-writable", "error", f"The cache {root} is not writable", (), remedy)]
    if os.environ.get(TRUST) == "1" or not root.exists():
        return []
    if shared := [str(path) for path in (root, *root.iterdir()) if path.is_dir() and others_can_write(path)]:
        return [
            Finding(
                "cache-not-trusted",
                "error",
                "Other users can write to the cache, and so could choose what gets installed",
                shared,
                f"Make it private, or set INSTALLKIT_CACHE to a folder of your own. If you trust them, set {TRUST}=1.",
                [f"chmod -R go-w {shlex.quote(str(root))}"],
            )
        ]
    return []


def cache_area(name: str) -> Path:
    """A folder of the cache, made if need be."""
    if findings := cache_findings():
        raise refusal(*findings)
    shared = os.environ.get(TRUST) == "1"
    cache_root().mkdir(0o777 if shared else 0o755, parents=True, exist_ok=True)
    (cache_root() / name).mkdir(0o777 if shared else 0o700, exist_ok=True)
    return cache_root() / name


def sweep(parent: Path) -> None:
    """Remove the scratch folders whose owners have died."""
    for lock in parent.glob("work-*.lock"):
        with contextlib.suppress(OSError), lock.open("r+b") as stream:
            if try_lock(stream.fileno()):
                shutil.rmtree(lock.with_suffix(""), ignore_errors=True)
                lock.unlink()


@contextlib.contextmanager
def scratch(parent: Path) -> Iterator[Path]:
    """A folder that is removed on leaving or, after a kill, by the next process that makes one here."""
    sweep(parent)
    while True:
        folder = parent / f"work-{os.urandom(4).hex()}"
        lock = folder.with_suffix(".lock")
        with lock.open("wb") as stream:
            if not try_lock(stream.fileno()) or not lock.exists():
                continue  # another process swept it before we held it
            try:
                folder.mkdir(mode=0o700)
                yield folder
            finally:
                shutil.rmtree(folder, ignore_errors=True)
                lock.unlink(missing_ok=True)
            return


def big_scratch() -> contextlib.AbstractContextManager[Path]:
    """For builds and downloads: in the cache, as /tmp is often small."""
    area = cache_area("work")
    return scratch(area if is_plain(area) else temporary_root())


def space_findings(folder: Path, needed: int, purpose: str, remedy: str) -> list[Finding]:
    existing = next(path for path in (folder, *folder.parents) if os.path.exists(path))
    if (free := shutil.disk_usage(existing).free) >= needed:
        return []
    summary = f"{purpose} needs {size(needed)} in {folder}, which has {size(free)} free"
    return [Finding("disk-or-tmp-full", "error", summary, (), remedy)]
