"""Where a package is, when it is not on an index: a path, a URL or a git repository."""

from __future__ import annotations

import json
import os
import re
import urllib.parse
from pathlib import Path

from installkit.model.records import dataclass

ARCHIVE_ENDINGS = (".whl", ".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")


def is_url(text: str) -> bool:
    return bool(re.match(r"[a-z][a-z0-9+]*://|file:", text))


def without_login(url: str) -> str:
    """Return the URL without its password or token. An ssh user's name is no secret."""
    return re.sub(r"^((?:git\+)?https?://)[^/]*@", r"\1", url)


@dataclass(frozen=True)
class Location:
    address: str  # an absolute path, or a URL with neither `git+`, a ref nor a fragment
    is_git: bool = False
    ref: str = ""
    subdirectory: str = ""
    sha256: str = ""

    @classmethod
    def parse(cls, text: str, base: Path = Path()) -> Location:
        """Read pip's forms, such as `git+URL@REF#subdirectory=DIR`. A path starts at `base`."""
        if not is_url(text):
            return cls(os.path.abspath(base / os.path.expanduser(text)))
        url, _, fragment = text.partition("#")
        options = dict(urllib.parse.parse_qsl(fragment))
        subdirectory, sha256 = options.get("subdirectory", ""), options.get("sha256", "").lower()
        parts = urllib.parse.urlsplit(url.removeprefix("git+"))
        if url.startswith(("git+", "git://")):
            path, _, ref = parts.path.rpartition("@") if "@" in parts.path else (parts.path, "", "")
            address = f"{parts.scheme}://{parts.netloc}{path}"
            return cls(address, True, urllib.parse.unquote(ref), subdirectory)
        if parts.scheme == "file":
            url = os.path.abspath(base / urllib.parse.unquote(parts.path))
        return cls(url, subdirectory=subdirectory, sha256=sha256)

    @property
    def path(self) -> Path | None:
        return None if is_url(self.address) else Path(self.address)

    @property
    def filename(self) -> str:
        if self.path:
            return self.path.name
        return urllib.parse.unquote(os.path.basename(urllib.parse.urlsplit(self.address).path))

    @property
    def is_wheel(self) -> bool:
        return not self.is_git and self.filename.endswith(".whl")

    @property
    def url(self) -> str:
        """The whole of it in pip's form, with any login."""
        url = self.path.as_uri() if self.path else self.address
        if self.is_git:
            url = f"git+{url}@{self.ref}" if self.ref else f"git+{url}"
        options = {"subdirectory": self.subdirectory, "sha256": self.sha256}
        fragment = urllib.parse.urlencode({k: v for k, v in options.items() if v}, safe="/")
        return f"{url}#{fragment}" if fragment else url

    def __str__(self) -> str:
        is_plain_path = self.path and not self.subdirectory
        return self.address if is_plain_path else without_login(self.url)

    def direct_url(self, pin: str, *, editable: bool = False) -> str:
        """Return a direct_url.json (PEP 610). `pin` is the commit, or an archive's SHA-256."""
        url = self.path.as_uri() if self.path else without_login(self.address)
        record: dict[str, object] = {"url": url}
        if self.is_git:
            revision = {"requested_revision": self.ref} if self.ref else {}
            record["vcs_info"] = {"vcs": "git", "commit_id": pin, **revision}
        elif self.path and self.path.is_dir():
            record["dir_info"] = {"editable": True} if editable else {}
        else:
            record["archive_info"] = {"hashes": {"sha256": pin}} if pin else {}
        if self.subdirectory:
            record["subdirectory"] = self.subdirectory
        return json.dumps(record)
