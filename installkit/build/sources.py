"""Source archives: found by version, checked by SHA-256, and unpacked without leaving their folder."""

from __future__ import annotations

import os
import re
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

from installkit.host.search import glob, text_of
from installkit.model import digest
from installkit.model.errors import StepError, TransientError, failure, refusal
from installkit.model.findings import Finding
from installkit.model.versions import release
from installkit.target import storage
from installkit.target.distributions import requirements_in
from installkit.target.index import Index, Offer
from installkit.target.interpreter import can_write
from installkit.target.leases import Hold
from installkit.target.places import cache_area, cache_root, discard, scratch, share
from installkit.target.wheels import not_in_wheelhouse


def _is_source_of(offer: Offer, package: str, version: str) -> bool:
    return offer.name_and_version == (package, version) and not offer.filename.endswith(".whl")


def _has_checksum(path: Path, sha256: str) -> bool:
    return os.access(path, os.R_OK) and digest.of_file(path) == sha256


def find_source(package: str, version: str, sha256: str, index: Index, hold: Hold) -> Offer:
    """Reads index pages at most. The cache only answers for a checksum that is known beforehand, or when offline."""
    for path in (
        glob(cache_root() / "sources", f"{sha256.lower() or '*'}/*")
        if sha256 or index.offline
        else ()
    ):
        offer = Offer(path.name, str(path), path.parent.name)
        if _is_source_of(offer, package, version):
            hold(path)
            if _has_checksum(path, offer.sha256):
                return offer
    others: set[str] = set()
    outage = None
    for source in index.sources(package):
        try:
            offers = index.offers(package, source)
        except TransientError as error:
            outage = error
            continue
        for offer in offers:
            if _is_source_of(offer, package, version):
                return offer
        others.update(
            offer.name_and_version[1] for offer in offers if not offer.filename.endswith(".whl")
        )
    if outage:
        raise outage
    if index.offline:
        raise refusal(not_in_wheelhouse([f"{package}-{version}.tar.gz"], index))
    newest = sorted(others, key=release)[-8:]
    evidence = [
        f"the newest on offer: {', '.join(newest)}"
        if newest
        else f"no index has a source for {package}"
    ]
    summary = f"There is no source archive of {package} {version}"
    raise refusal(
        Finding("version-not-found", "error", summary, evidence, "Check the name and the version.")
    )


def fetch_source(
    offer: Offer, sha256: str, index: Index, on_progress: Callable[[int], object], hold: Hold
) -> Path:
    """The archive in the cache, in a folder named for its checksum."""
    area = cache_area("sources")
    if Path(offer.location).parent.parent == area:
        return Path(offer.location)
    with scratch(cache_area("work")) as folder:
        index.download(offer, folder / offer.filename, sha256 or offer.sha256, on_progress)
        checksum = digest.of_file(folder / offer.filename)
        kept = area / checksum / offer.filename
        hold(kept)
        if _has_checksum(kept, checksum):
            return kept
        if not can_write(kept.parent):
            discard(kept.parent)
        kept.parent.mkdir(exist_ok=True)
        storage.set_aside(kept)
        (folder / offer.filename).replace(kept)
        share(kept.parent)
        return kept


def source_digest(source: Path) -> str:
    if source.is_file():
        return digest.of_file(source)
    files = [path for path in sorted(source.rglob("*")) if path.is_file()]
    named = [(path.relative_to(source), path) for path in files]
    return digest.of_data(
        [(name, digest.of_file(path)) for name, path in named if not _is_litter(name)]
    )


def _is_litter(name: Path) -> bool:
    return name.parts[0] == "build" or any(part in (".git", "__pycache__") for part in name.parts)


def _members(archive: Path) -> Iterator[tuple[str, IO[bytes], bool]]:
    """Each file's name, content and whether it is executable. A link is read as the member that it points to."""
    if zipfile.is_zipfile(archive):
        with zipfile.ZipFile(archive) as zipped:
            for entry in zipped.infolist():
                if not entry.is_dir():
                    yield (
                        entry.filename,
                        zipped.open(entry),
                        bool(entry.external_attr >> 16 & 0o100),
                    )
        return
    with tarfile.open(archive) as tar:
        for member in tar:
            try:
                content = tar.extractfile(member)
            except (KeyError, RecursionError):
                raise _unsafe(archive, f"{member.name} links to {member.linkname}") from None
            if content:
                yield member.name, content, bool(member.mode & 0o100)


def _unsafe(archive: Path, evidence: str) -> StepError:
    return failure(
        Finding(
            "archive-unsafe", "error", f"{archive.name} reaches outside its own folder", [evidence]
        )
    )


def unpack_source(source: Path, folder: Path) -> Path:
    """The project's root under `folder`. No link is ever created, so no later write can follow one out."""
    if source.is_dir():
        shutil.copytree(
            source,
            folder,
            ignore=lambda parent, names: [
                n for n in names if _is_litter(Path(parent, n).relative_to(source))
            ],
            copy_function=shutil.copyfile,
        )
        return folder
    folder.mkdir()
    try:
        for name, content, executable in _members(source):
            if os.path.isabs(name) or ".." in Path(name).parts:
                raise _unsafe(source, name)
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with (folder / name).open("wb") as sink:
                shutil.copyfileobj(content, sink)
            if executable:
                (folder / name).chmod(0o755)
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError) as error:
        summary = f"{source.name} is not a whole archive"
        raise failure(
            Finding("archive-invalid", "error", summary, [str(error)], "Get it again.")
        ) from error
    top = list(folder.iterdir())
    return top[0] if len(top) == 1 and top[0].is_dir() else folder


def declared_requirements(root: Path) -> list[str]:
    """What the source says that it needs at run time, so that a missing wheel is found before the compile."""
    if requirements := requirements_in(text_of(root / "PKG-INFO")):
        return requirements
    listed = "".join(map(text_of, glob(root, "*.egg-info/requires.txt")))
    return re.split(r"(?m)^\[", listed)[0].split()
