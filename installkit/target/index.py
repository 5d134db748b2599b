"""The files that indexes and folders offer for a project.

pip cannot do this for us: to download a source archive it runs its setup.py, before any checksum of ours is checked.
"""

from __future__ import annotations

import html
import io
import json
import os
import re
import shutil
import urllib.parse
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from installkit.model import digest
from installkit.model.errors import failure
from installkit.model.findings import Finding
from installkit.target.distributions import canonical
from installkit.target.network import Network, NotFound, network_failure

PYPI = "https://pypi.org/simple"


@dataclass(frozen=True)
class Offer:
    filename: str
    location: str  # a URL, or a path
    sha256: str = ""
    size: int = 0

    @property
    def is_local(self) -> bool:
        return "://" not in self.location

    @property
    def name_and_version(self) -> tuple[str, str]:
        wheel = re.fullmatch(r"([^-]+)-([^-]+)-.+\.whl", self.filename)
        found = wheel or re.fullmatch(r"(.+)-([0-9][^-]*)\.(?:tar\.gz|tgz|zip)", self.filename)
        return (canonical(found[1]), found[2]) if found else ("", "")


def _as_path(location: str) -> str:
    if not location.startswith("file:"):
        return location
    return os.fsdecode(
        urllib.parse.unquote_to_bytes(os.fsencode(urllib.parse.urlsplit(location).path))
    )


def parse_page(page: str, url: str) -> list[Offer]:
    """A project page of a simple index, in its JSON or its HTML form."""
    if page.lstrip().startswith("{"):
        files = json.loads(page)["files"]
        links = [
            (file["url"], file.get("hashes", {}).get("sha256", ""), file.get("size") or 0)
            for file in files
        ]
    else:
        links = [
            (html.unescape(link), "", 0)
            for link in re.findall(r"""(?i)\shref=["']?([^"'\s>]+)""", page)
        ]
    offers = []
    for link, sha256, size in links:
        location, fragment = urllib.parse.urldefrag(urllib.parse.urljoin(url, link))
        filename = os.path.basename(urllib.parse.unquote(urllib.parse.urlsplit(location).path))
        sha256 = sha256 or (fragment[7:] if fragment.startswith("sha256=") else "")
        offers.append(Offer(filename, _as_path(location), sha256, size))
    return offers


class Index:
    def __init__(self, settings: Mapping[str, str], wheelhouse: Path | None, offline: bool) -> None:
        self._network = Network(settings)
        self.offline = offline
        self.configured = any(
            key in settings for key in ("index-url", "extra-index-url", "find-links", "no-index")
        )
        self.folders = [str(wheelhouse)] if wheelhouse else []
        self.links = [] if offline else settings.get("find-links", "").split()
        no_index = offline or settings.get("no-index", "").lower() in ("1", "true", "yes", "on")
        self.indexes = (
            []
            if no_index
            else [settings.get("index-url", PYPI), *settings.get("extra-index-url", "").split()]
        )

    def sources(self, project: str, indexes: Sequence[str] | None = None) -> list[str]:
        """Where to look, nearest first."""
        pages = [
            _project_page(index, project)
            for index in (self.indexes if indexes is None else indexes)
        ]
        places = [*self.folders, *self.links, *pages] if indexes is None else pages
        return sorted(map(_as_path, places), key=lambda place: "://" in place)

    def offers(self, project: str, source: str) -> list[Offer]:
        return [offer for offer in self._read(source) if offer.name_and_version[0] == project]

    def _read(self, source: str) -> list[Offer]:
        if "://" not in source:
            path = Path(os.path.abspath(os.path.expanduser(source)))
            files = (
                [file for file in sorted(path.iterdir()) if file.is_file()] if path.is_dir() else []
            )
            page = path / "index.html" if path.is_dir() else path
            listed = (
                parse_page(page.read_text(errors="replace"), page.as_uri())
                if page.is_file()
                else []
            )
            return [
                Offer(file.name, str(file), size=file.stat().st_size) for file in files
            ] + listed
        body = io.BytesIO()
        try:
            url = self._network.copy(source, body)
            return parse_page(body.getvalue().decode(errors="replace"), url)
        except NotFound:
            return []
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise network_failure(source, f"its answer is not an index page: {error}") from error

    def download(
        self, offer: Offer, path: Path, sha256: str, on_progress: Callable[[int], object]
    ) -> None:
        if offer.is_local:
            shutil.copyfile(offer.location, path)
        else:
            try:
                with path.open("wb") as sink:
                    self._network.copy(offer.location, sink, on_progress)
            except NotFound as error:
                raise network_failure(
                    offer.location, "the index lists it, but it is not there", 404
                ) from error
        if sha256 and (actual := digest.of_file(path)) != sha256.lower():
            raise failure(
                Finding(
                    "checksum-mismatch",
                    "error",
                    f"{offer.filename} does not have the expected SHA-256",
                    [f"from {offer.location}", f"expected {sha256}", f"found    {actual}"],
                    "The file is damaged or has been replaced. Get it again from a source that you trust.",
                )
            )


def _project_page(index: str, project: str) -> str:
    base, mark, query = index.partition("?")
    return f"{base.rstrip('/')}/{project}/{mark}{query}"
