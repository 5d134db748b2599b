"""Replace packages so that, whenever we are killed, either the old or the new is whole after recovery.

Stage the new files; check that every change can be made; hard-link the old files into a backup;
write the journal; swap. Deleting the journal is the commit.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from installkit.model import digest
from installkit.model.errors import refusal
from installkit.model.findings import Finding
from installkit.process.run import run
from installkit.target import displaced, files, journal, obstacles, ownership, storage
from installkit.target.distributions import canonical, installed_in
from installkit.target.interpreter import Target
from installkit.target.journal import NO_PACKAGE, Replacement
from installkit.target.places import space_findings
from installkit.target.receipts import receipt_path
from installkit.target.recovery import interrupted, recover

__all__ = ["interrupted", "recover", "replacing"]

Staged = dict[Path, Path]  # where each new file waits


@contextlib.contextmanager
def replacing(
    target: Target,
    wheels: Sequence[Path],
    receipted: Sequence[str] = (),
    *,
    rewritten: Mapping[Path, bytes] | None = None,
    warn: Callable[..., object] = lambda *_: None,
) -> Iterator[dict[str, list[Path]]]:
    """Install the wheels, rewrite some files, and yield each wheel's files by its package.

    A clean exit commits, with the receipts that were saved meanwhile.
    """
    try:
        placed, unlisted = _swap(target, wheels, receipted, rewritten or {})
        yield placed
        warn(*(displaced.keep_and_tell(target, package, backups) for package, backups in unlisted.items()))
        journal.journal_path(target).unlink()
    finally:
        warn(*recover(target, just_failed=True))


def _swap(
    target: Target, wheels: Sequence[Path], receipted: Sequence[str], rewritten: Mapping[Path, bytes]
) -> tuple[dict[str, list[Path]], dict[str, dict[Path, Path]]]:
    """Return each package's new files, and the backups of those that it displaced."""
    installed = installed_in([*target.site_dirs, *ownership.own_sites(target)])
    packages = {canonical(wheel.name.partition("-")[0]): wheel for wheel in wheels}
    _refuse(obstacles.shadowed(target, installed, packages) + _space_findings(target, wheels))
    old = obstacles.files_to_remove(target, installed, packages)
    staged, new = _stage_wheels(target, packages)
    installed_files = {package: sorted(paths) for package, paths in new.items()}

    old[NO_PACKAGE], new[NO_PACKAGE] = set(), {}
    for path, content in rewritten.items():
        new[NO_PACKAGE][path] = _stage_file(target, path, content, staged)
    removed = set().union(*old.values())
    for path, content in ownership.egg_lists_without(target, removed).items():
        checksum = _stage_file(target, path, content, staged)
        for package in packages:
            if any(map(ownership.is_in_egg_list, old[package])):
                new[package][path] = checksum
    for receipt in files.physical(receipt_path(target, package) for package in {*packages, *receipted}):
        if storage.load(receipt) is None:
            storage.set_aside(receipt)
        new[NO_PACKAGE][receipt] = ""
    for package, paths in old.items():
        paths.update(filter(files.is_file, new[package]))
        paths.update(displaced.rivals(target, new[package]).difference(staged))
        paths.update(_bytecode_to_remove(paths, set(new[package])))
    # A file may pass from one of these packages to another.
    listed = set().union(*(ownership.listed_files(found) for name in packages for found in installed.get(name, ())))
    unlisted = {name: displaced.unlisted(target, name, old[name] - listed, new[name]) for name in packages}
    _refuse([found for name in packages for found in displaced.conflicts(installed, name, unlisted[name])])
    removed = set().union(*old.values())
    _refuse(obstacles.file_obstacles(target, removed, [path for paths in new.values() for path in paths]))

    folders = {package: files.folder_modes(target, [*old[package], *new[package]]) for package in old}
    backups = _back_up(target, removed)
    replacements = {
        package: Replacement(
            old={path: backups[path] for path in sorted(paths)}, new=new[package], folders=folders[package]
        )
        for package, paths in old.items()
    }
    others = [found.info.name for name in installed if name not in packages for found in installed[name]]
    journal.save(target, replacements, others)
    _exchange(target, removed, staged)
    for package in packages:
        journal.placed_marker(target, package).touch()
    _compile(target, list(staged))
    return installed_files, {name: {path: backups[path] for path in paths} for name, paths in unlisted.items() if paths}


def _refuse(findings: Sequence[Finding]) -> None:
    if findings:
        raise refusal(*findings)


def _space_findings(target: Target, wheels: Sequence[Path]) -> list[Finding]:
    from installkit.target.unpack import unpacked_size

    needed = int(sum(map(unpacked_size, wheels)) * 1.1)
    return space_findings(target.prefix, needed, "Installing", "Free some space there; nothing was changed.")


def _stage_wheels(target: Target, packages: Mapping[str, Path]) -> tuple[Staged, dict[str, dict[Path, str]]]:
    """Return the staged files, and each package's checksums. Of a shared file, the last wheel's copy stands."""
    from installkit.target.unpack import unpack

    stage = journal.folder_of(target) / "new"
    staged: Staged = {}
    checksums: dict[Path, str] = {}
    paths_of = {}
    for package, wheel in packages.items():
        written = unpack(wheel, target.scheme, target.python, stage)
        paths_of[package] = files.physical(written)
        for path, (name, checksum) in zip(paths_of[package], written.items()):
            staged[path], checksums[path] = stage / name.relative_to("/"), checksum
    return staged, {package: {path: checksums[path] for path in paths} for package, paths in paths_of.items()}


def _stage_file(target: Target, path: Path, content: bytes, staged: Staged) -> str:
    staged[path] = journal.folder_of(target) / "new" / f"rewritten-{len(staged)}"
    staged[path].parent.mkdir(parents=True, exist_ok=True)
    staged[path].write_bytes(content)
    staged[path].chmod(path.stat().st_mode)
    return digest.of_file(staged[path])


def _bytecode_to_remove(old: set[Path], new: set[Path]) -> set[Path]:
    """That of the replaced modules, and any that is in a folder where a file must go."""
    in_the_way = {file for path in new if path.is_dir() for file in files.files_under(path)}
    compiled = files.bytecode_of(old | new) | set(filter(files.is_bytecode, in_the_way))
    return {path for path in compiled if os.access(path, os.R_OK)}


def _back_up(target: Target, paths: set[Path]) -> dict[Path, Path]:
    backups = {path: journal.backup_path(target, number) for number, path in enumerate(sorted(paths))}
    journal.backup_path(target, 0).parent.mkdir(parents=True)
    for path, backup in backups.items():
        files.link_or_copy(path, backup)
    return backups


def _exchange(target: Target, removed: set[Path], staged: Staged) -> None:
    """Metadata goes first and comes last, so that after a kill pip does not take half a package for a whole one."""
    files.remove(sorted(removed, key=files.is_metadata, reverse=True))
    for path in sorted(staged, key=files.is_metadata):
        files.make_room(path)
        files.move(staged[path], path)
    files.remove_empty_folders(target, removed)


def _compile(target: Target, paths: Sequence[Path]) -> None:
    """As pip does: whoever imports these later may not be allowed to write the bytecode."""
    sites = tuple(map(str, ownership.own_sites(target)))
    sources = [os.fsencode(path) for path in paths if path.suffix == ".py" and str(path).startswith(sites)]
    if sources:
        listing = journal.folder_of(target) / "sources"
        listing.write_bytes(b"\n".join(sources))
        run([target.python, "-I", "-m", "compileall", "-qq", "-i", listing], timeout=None)
