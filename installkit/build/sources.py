"""A project's source, as an archive or a folder: its digest, and a private copy to build in."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Protocol

from installkit.diagnose.findings import error
from installkit.model import digest
from installkit.model.errors import StepError, failure
from installkit.model.records import dataclass
from installkit.process.run import run
from installkit.target.places import cache_root, state_root

# A folder that holds one of these is an environment, a tool's cache or CMake's output.
_OUTPUT_MARKERS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", "CMakeCache.txt")
_BUILD_INPUT = re.compile(
    r"(?!build/).*(\.(c|cc|cpp|cu|cuh|h|hpp|pyx)|setup\.(py|cfg)|pyproject\.toml|CMakeLists\.txt)"
    r"|requirements.*\.(txt|in)|(?i:version(\.txt)?)"
)
_LARGEST_COPIED = 10_000_000  # of the files that git ignores; a larger one is linked
_SETUPTOOLS_OUTPUT = re.compile(r"build/(lib|(lib|temp|bdist)\.linux-[^/]+|scripts-3[0-9.]+)")


class Source(Protocol):
    """Something that a wheel can be built from."""

    @property
    def path(self) -> Path: ...

    def digest(self) -> str:
        """Return a digest of the content. Receipts store it, so its formula must not change."""

    def unpack(self, folder: Path) -> Path:
        """Write the source into a new folder, and return the project's root."""


def open_source(path: Path) -> Source:
    return Folder(path) if path.is_dir() else Archive(path)


@dataclass(frozen=True)
class Archive:
    """A tar or zip file."""

    path: Path

    def digest(self) -> str:
        return digest.of_file(self.path)

    def unpack(self, folder: Path) -> Path:
        import tarfile  # these are slow to import, and most applies only need the digest
        import zipfile
        import zlib

        damaged = (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError)
        inconsistent = (FileExistsError, IsADirectoryError, NotADirectoryError)
        folder.mkdir(parents=True, exist_ok=True)
        try:
            if zipfile.is_zipfile(self.path):
                self._unpack_zip(folder)
            else:
                self._unpack_tar(folder)
        except (*damaged, *inconsistent) as problem:
            summary = f"{self.path.name} is not a whole archive"
            raise failure(error("archive-invalid", summary, [str(problem)])) from problem
        top = list(folder.iterdir())
        return top[0] if len(top) == 1 and top[0].is_dir() else folder

    def _unpack_zip(self, folder: Path) -> None:
        import zipfile

        with zipfile.ZipFile(self.path) as archive:
            for entry in archive.infolist():
                if not entry.is_dir():
                    path = self._destination(folder, entry.filename)
                    _write(path, archive.open(entry), mode=entry.external_attr >> 16)

    def _unpack_tar(self, folder: Path) -> None:
        import tarfile

        links = {}
        with tarfile.open(self.path) as archive:
            for member in archive:
                path = self._destination(folder, member.name)
                if member.isdir():
                    path.mkdir(exist_ok=True)
                elif member.issym():
                    links[path] = member.linkname
                else:
                    try:
                        content = archive.extractfile(member)
                    except (KeyError, RecursionError):  # a hard link to no member
                        raise self._unsafe(f"{member.name} links to {member.linkname}") from None
                    if content:
                        _write(path, content, mode=member.mode)
        # Links are made last, so that nothing is written through one.
        for path, destination in links.items():
            if path.exists():
                raise self._unsafe(f"{path.relative_to(folder)} is written through a link")
            path.symlink_to(destination)
        for path, destination in links.items():
            if not _real(path).is_relative_to(_real(folder)):  # guard: archive-link
                raise self._unsafe(f"{path.relative_to(folder)} links to {destination}")

    def _destination(self, folder: Path, name: str) -> Path:
        """Return where a member goes, and make its parent."""
        if os.path.isabs(name) or ".." in Path(name).parts:  # guard: archive-member
            raise self._unsafe(name)
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        return folder / name

    def _unsafe(self, evidence: str) -> StepError:
        summary = f"{self.path.name} reaches outside its own folder"
        return failure(error("archive-unsafe", summary, [evidence]))


@dataclass(frozen=True)
class Folder:
    """A project's folder, less its environments, caches and build output.

    What git ignores may be a generated source or a data set. The build sees it, and the digest
    does not count it.
    """

    path: Path

    def digest(self) -> str:
        files = [
            name for name in self._names() if name.name != ".git" and (self.path / name).is_file()
        ]
        return digest.of_data([(name, digest.of_file(self.path / name)) for name in files])

    def digest_of_build_inputs(self) -> str:
        """For an editable install, whose Python files may change freely."""
        files = [name for name in self._names() if _BUILD_INPUT.fullmatch(str(name))]
        files = [name for name in files if (self.path / name).is_file()]
        return digest.of_data([(name, digest.of_file(self.path / name)) for name in files])

    def compiled_modules(self) -> list[Path]:
        """Return those that a build in place has left."""
        root, names = _real(self.path), self._names()
        return [name for name in (*names, *_ignored_by_git(root)) if name.suffix == ".so"]

    def unpack(self, folder: Path) -> Path:
        root = _real(self.path)
        names = self._names(without=[folder])
        parents = {name.parent for name in names}
        folder.mkdir(parents=True, exist_ok=True)
        for name in names:
            original, copy = root / name, folder / name
            real = _real(original)
            if name.name == ".git":
                _copy_git_metadata(original, copy)
            elif original.is_symlink() and real.is_relative_to(root):
                copy.symlink_to(os.path.relpath(real, original.parent))
            elif original.is_file():
                shutil.copy2(original, copy)
                copy.chmod(copy.stat().st_mode | 0o600)  # edits must be able to write
            elif original.is_symlink() and name not in parents:
                copy.symlink_to(real)
            elif original.is_dir():
                copy.mkdir()
        for name in _ignored_by_git(root):
            original, copy = root / name, folder / name
            if not copy.parent.is_dir() or os.path.lexists(copy) or _is_output(root, name):
                continue
            if original.is_file() and original.stat().st_size <= _LARGEST_COPIED:
                shutil.copy2(original, copy)
            elif not _real(folder).is_relative_to(original):
                copy.symlink_to(original)
        return folder

    def _names(self, without: Sequence[Path] = ()) -> list[Path]:
        """Return the sorted relative paths of the source's files, folders and links."""
        root = _real(self.path)
        excluded = {_real(path) for path in (cache_root(), state_root(), *without)}
        ignored = _ignored_by_git(root)
        tracked = _git_files(root, "--cached", "build") if (root / "build").is_dir() else []
        tracked_folders = {parent for name in tracked for parent in name.parents}

        def is_output(name: Path) -> bool:
            if name.name == "__pycache__" or _real(root / name) in excluded:
                return True
            if _SETUPTOOLS_OUTPUT.fullmatch(str(name)):
                return name not in tracked_folders
            return any(os.path.exists(root / name / marker) for marker in _OUTPUT_MARKERS)

        def walk(parent: Path, entered: Sequence[Path]) -> Iterator[Path]:
            for name in sorted(parent / entry for entry in os.listdir(root / parent)):
                path = root / name
                is_folder = os.path.isdir(path)
                if name in ignored or (is_folder and is_output(name)):
                    continue
                yield name
                if is_folder and name.name != ".git" and os.access(path, os.R_OK | os.X_OK):
                    real = _real(path)
                    # A link to another part of the source stays a link; others are followed.
                    is_internal_link = path.is_symlink() and real.is_relative_to(root)
                    is_loop = any(folder.is_relative_to(real) for folder in entered)
                    if not is_internal_link and not is_loop:
                        yield from walk(name, [*entered, real])

        return list(walk(Path(), [root]))


def _is_output(root: Path, name: Path) -> bool:
    """Whether something that git ignores is a tool's output, which a new build must not reuse."""
    if name.name in ("build", "dist", "__pycache__", ".eggs") or name.suffix == ".egg-info":
        return True
    return any(os.path.exists(root / name / marker) for marker in _OUTPUT_MARKERS)


def _real(path: Path) -> Path:
    """Unlike `Path.resolve`, this accepts a loop of links."""
    return Path(os.path.realpath(path))


def _write(path: Path, content: IO[bytes], *, mode: int) -> None:
    with path.open("wb") as sink:
        shutil.copyfileobj(content, sink)
    if mode & 0o100:
        path.chmod(0o755)


def _ignored_by_git(root: Path) -> set[Path]:
    # Only the project's own .gitignore files count, so that all users get the same digest.
    options = ("--others", "--ignored", "--directory", "--exclude-per-directory=.gitignore")
    return set(_git_files(root, *options))


def _git_files(root: Path, *options: str) -> list[Path]:
    if not (root / ".git").exists():
        return []
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    outcome = run(["git", "ls-files", "-z", *options], cwd=root, env=env)
    return [Path(name) for name in outcome.output.split("\0") if name] if outcome.ok else []


def _copy_git_metadata(original: Path, copy: Path) -> None:
    """Give the copy a repository, for setuptools-scm and the like. The objects are shared."""
    if original.is_file():  # a worktree or a submodule
        repository = os.fsdecode(original.read_bytes()).removeprefix("gitdir:").strip()
        copy.write_bytes(os.fsencode(f"gitdir: {_real(original.parent / repository)}\n"))
        return
    unneeded = ("objects", "modules", "worktrees", "lfs", "fsmonitor--daemon.ipc")
    shutil.copytree(
        original,
        copy,
        symlinks=True,
        ignore=lambda parent, _: unneeded if Path(parent) == original else (),
    )
    (copy / "objects/info").mkdir(parents=True)
    (copy / "objects/info/alternates").write_bytes(os.fsencode(original / "objects"))
