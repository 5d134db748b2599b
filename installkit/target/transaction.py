"""Replace packages so that, whenever we are killed, either the old or the new is whole after recovery.

Stage the new files; hard-link the old into a backup; write the journal; swap. Deleting the journal is the commit.
Until then `recover` puts everything back, and may itself be killed and run again.
"""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from installkit.model.errors import refusal
from installkit.process.run import run
from installkit.target import storage
from installkit.target.distributions import canonical, installed_in
from installkit.target.interpreter import Target
from installkit.target.places import space_findings
from installkit.target.receipts import load_receipts, receipt_path


def _folder(target: Target) -> Path:
    return target.home / "transaction"


def interrupted(target: Target) -> bool:
    return os.path.exists(_folder(target) / "journal.json")


@contextlib.contextmanager
def replacing(target: Target, wheels: Sequence[Path], receipted: Sequence[str] = ()) -> Iterator[dict[str, list[Path]]]:
    """Install the wheels and yield each package's files. Commits, with receipts saved meanwhile, on a clean exit."""
    try:
        yield _swap(target, wheels, receipted)
        (_folder(target) / "journal.json").unlink()
    finally:
        recover(target)


def _swap(target: Target, wheels: Sequence[Path], receipted: Sequence[str]) -> dict[str, list[Path]]:
    from installkit.target.unpack import unpack, unpacked_size

    needed = int(sum(map(unpacked_size, wheels)) * 1.1)
    if findings := space_findings(target.prefix, needed, "Installing", "Free some space there; nothing was changed."):
        raise refusal(*findings)
    stage = _folder(target) / "new"
    for wheel in wheels:
        unpack(wheel, target.scheme, target.python, stage)
    new = [Path("/", path.relative_to(stage)) for path in stage.rglob("*") if not path.is_dir()]
    packages = [canonical(wheel.name.partition("-")[0]) for wheel in wheels]
    receipts = [receipt_path(target, package) for package in {*packages, *receipted}]
    for receipt in receipts:
        if storage.load(receipt) is None:
            storage.set_aside(receipt)
    replaced = sorted(filter(_is_file, _with_bytecode({*_files_of(target, packages), *new, *receipts})))

    backup = _folder(target) / "old"
    backup.mkdir(parents=True)
    for number, path in enumerate(replaced):
        _link_or_copy(path, backup / str(number))
    journal = {"old": _relative(target, replaced), "new": _relative(target, [*new, *receipts])}
    storage.save(_folder(target) / "journal.json", journal)

    _remove(target, replaced)
    for path in new:
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(str(stage / path.relative_to("/")), path)
    _compile(target, new)
    present, added = _recorded_files(target, packages), set(new)
    return {package: sorted(present[package] & added) for package in packages}


def recover(target: Target) -> bool:
    """Undo an unfinished transaction, and say whether there was one. Call with the target's lock held."""
    folder = _folder(target)
    unfinished = interrupted(target)
    if unfinished:
        journal = storage.load(folder / "journal.json")
        if journal is None:
            # Without the journal the backups have no names. Receipts then show the damage, and the step repairs it.
            os.replace(folder, folder.with_name(f"transaction-{os.urandom(4).hex()}.corrupt"))
            return True
        shutil.rmtree(folder / "new", ignore_errors=True)  # first, as the disk may be full
        old, new = ([Path(os.path.normpath(target.prefix / name)) for name in journal[key]] for key in ("old", "new"))
        _remove(target, _with_bytecode({*new, *old}))
        for number, path in enumerate(old):
            path.parent.mkdir(parents=True, exist_ok=True)
            _link_or_copy(folder / "old" / str(number), path)
        (folder / "journal.json").unlink()
    shutil.rmtree(folder, ignore_errors=True)
    for partial in target.home.rglob(".*.partial"):
        partial.unlink()
    return unfinished


def _recorded_files(target: Target, packages: Sequence[str]) -> dict[str, set[Path]]:
    sites = [Path(target.scheme["purelib"]), Path(target.scheme["platlib"])]
    return {
        name: set().union(*(distribution.files() for distribution in distributions))
        for name, distributions in installed_in(sites[::-1]).items()
        if name in packages
    }


def _files_of(target: Target, packages: Sequence[str]) -> set[Path]:
    """A damaged RECORD forgets files, so the receipt is asked too. Nothing outside the environment is ours."""
    files = set().union(*_recorded_files(target, packages).values())
    for name, receipt in load_receipts(target).items():
        if name in packages:
            files.update(Path(os.path.normpath(target.prefix / path)) for path in receipt.files)
    roots = tuple(os.path.join(root, "") for root in target.scheme.values())
    return {path for path in files if str(path).startswith(roots)}


def _with_bytecode(paths: set[Path]) -> set[Path]:
    compiled = set()
    for folder in {path.parent for path in paths if path.suffix == ".py"}:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            for name in os.listdir(folder / "__pycache__"):
                if folder / f"{name.partition('.cpython-')[0]}.py" in paths:
                    compiled.add(folder / "__pycache__" / name)
    return paths | compiled


def _is_file(path: Path) -> bool:
    return os.path.islink(path) or os.path.isfile(path)


def _relative(target: Target, paths: Iterable[Path]) -> list[str]:
    return [os.path.relpath(path, target.prefix) for path in paths]


def _link_or_copy(source: Path, destination: Path) -> None:
    try:
        os.link(source, destination, follow_symlinks=False)
    except OSError:
        shutil.copy2(source, destination, follow_symlinks=False)


def _remove(target: Target, paths: Iterable[Path]) -> None:
    """Empty folders go too: Python would import one as a namespace package."""
    folders: set[Path] = set()
    for path in paths:
        if _is_file(path):
            path.unlink()
        folders.update((path.parent, path.parent / "__pycache__"))
    folders.update(*(folder.parents for folder in tuple(folders)))
    roots = [Path(target.scheme[name]) for name in ("purelib", "platlib", "scripts")] + [target.prefix / "include"]
    kept = {folder for root in roots for folder in (root, *root.parents)}
    for folder in sorted(folders - kept, reverse=True):
        with contextlib.suppress(OSError):
            folder.rmdir()


def _compile(target: Target, files: Sequence[Path]) -> None:
    """As pip does: whoever imports these later may not be allowed to write the bytecode."""
    sites = (target.scheme["purelib"], target.scheme["platlib"])
    sources = [os.fsencode(path) for path in files if path.suffix == ".py" and str(path).startswith(sites)]
    if sources:
        listing = _folder(target) / "sources"
        listing.write_bytes(b"\n".join(sources))
        run([target.python, "-I", "-m", "compileall", "-qq", "-i", listing], timeout=None)
