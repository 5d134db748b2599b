"""The files that a package's last change replaced, which `rollback` puts back.

They are hard links to the transaction's backups, so keeping them takes no time, and the cache may
go. A receipt names its folder. That of a removed package has a fixed name.
"""

from __future__ import annotations

import shutil
from collections.abc import Mapping
from pathlib import Path

from installkit.host.search import glob
from installkit.model.records import dataclass
from installkit.target import files, journal, ownership, storage
from installkit.target.distributions import installed_in, version_in_name
from installkit.target.interpreter import Target
from installkit.target.receipts import Receipt, receipt_from

REMOVED = "removed"
Files = Mapping[str, Mapping[Path, Path]]  # by package: where each file goes, and its copy


@dataclass(frozen=True)
class Previous:
    version: str
    files: Files
    replaced_by: Mapping[str, str]  # the version that took each package's place
    receipt: Receipt | None  # None when installkit did not install it


def _folder(target: Target, package: str, name: str) -> Path:
    return target.home / "previous" / package / name


def keep(
    target: Target, package: str, name: str, receipt: Receipt | None, *, alone: bool = False
) -> bool:
    """Keep all that the open transaction replaces, or the package `alone`.

    Return whether there was anything of the package to keep.
    """
    replacements, _ = journal.load(target) or ({}, [])
    old = {
        owner: {path: backup for path, backup in change.old.items() if not files.is_bytecode(path)}
        for owner, change in replacements.items()
        if owner != journal.NO_PACKAGE and any(map(files.is_metadata, change.old))
        if owner == package or not alone
    }
    # An egg is nothing without its line in easy-install.pth, which others share.
    if package not in old or any(map(ownership.is_in_egg_list, old[package])):
        return False
    folder = _folder(target, package, name)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    listed = {}
    for owner, backups in old.items():
        for backup in backups.values():
            files.link_or_copy(backup, folder / backup.name)
        names = files.relative_names(target, backups)
        listed[owner] = dict(zip(names, (backup.name for backup in backups.values())))
    now = installed_in(ownership.own_sites(target))
    versions = (version_in_name(path.parent.name) for path in old[package])
    record = {
        "version": next(filter(None, versions), "?"),
        "files": listed,
        "replaced_by": {owner: now[owner][0].version for owner in old if owner in now},
        "receipt": vars(receipt) if receipt else None,
    }
    storage.save(folder / "previous.json", record)
    return True


def load(target: Target, package: str, name: str) -> Previous | None:
    folder = _folder(target, package, name)
    if not name or not (record := storage.load(folder / "previous.json")):
        return None
    kept = {
        owner: dict(zip(files.named_paths(target, copies), map(folder.joinpath, copies.values())))
        for owner, copies in record["files"].items()
    }
    if not all(files.is_file(copy) for copies in kept.values() for copy in copies.values()):
        return None
    receipt = receipt_from(record["receipt"]) if record["receipt"] else None
    return Previous(record["version"], kept, record["replaced_by"], receipt)


def discard_all_but(target: Target, package: str, name: str) -> None:
    for folder in glob(target.home / "previous" / package, "*"):
        if folder.name != name:
            shutil.rmtree(folder, ignore_errors=True)
