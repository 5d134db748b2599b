"""After an environment is copied or moved, point the scripts that we installed at its own interpreter."""

from __future__ import annotations

import base64
import hashlib
import os
import re
import shlex
from collections.abc import Iterable
from pathlib import Path

from installkit.target import files
from installkit.target.distributions import Distribution
from installkit.target.interpreter import Target

_LONGEST_SHEBANG = 127
_SHEBANG = re.compile(
    rb"#!/bin/sh\n'''exec' (?P<quoted>.+) \"\$0\" \"\$@\"\n' ?'''?\n|#!(?P<plain>/.*/(?:python|pypy)[^/\s]*)\n"
)


def shebang(python: Path | str) -> bytes:
    """The kernel splits a #! line at spaces and cuts it short; the other form is both shell and Python."""
    line = os.fsencode(f"#!{python}\n")
    if b" " not in line and len(line) <= _LONGEST_SHEBANG:
        return line
    return os.fsencode(f"#!/bin/sh\n'''exec' {shlex.quote(str(python))} \"$0\" \"$@\"\n'''\n")


def interpreter_of(script: Path | str) -> str:
    """Return the Python that a script starts, or nothing for any other file."""
    try:
        with open(script, "rb") as stream:
            found = _SHEBANG.match(stream.read(8192))
    except OSError:
        return ""
    if not found:
        return ""
    return (
        os.fsdecode(found["plain"])
        if found["plain"]
        else shlex.split(os.fsdecode(found["quoted"]))[0]
    )


def is_elsewhere(target: Target, python: str) -> bool:
    """Whether this interpreter is not the target's, by whichever path the target is reached."""
    return bool(python) and os.path.realpath(os.path.dirname(python)) != os.path.realpath(
        target.python.parent
    )


def relocated_files(target: Target, distributions: Iterable[Distribution]) -> dict[Path, bytes]:
    """Return the new content of each script that starts another environment's Python, and of its RECORD."""
    scripts = os.path.realpath(target.scripts)
    rewritten: dict[Path, bytes] = {}
    for distribution in distributions:
        (record,) = files.physical([distribution.info / "RECORD"])
        for path in files.physical(name for name in distribution.checksums() if "/bin/" in name):
            python = interpreter_of(path) if str(path.parent) == scripts else ""
            # A script that names the system's Python was shipped that way.
            if is_elsewhere(target, python) and not python.startswith(("/usr/bin/", "/bin/")):
                content = path.read_bytes()
                rewritten[path] = _SHEBANG.sub(lambda _: shebang(target.python), content, count=1)
                listing = rewritten.get(record) or record.read_bytes()
                rewritten[record] = listing.replace(
                    _record_fields(content), _record_fields(rewritten[path])
                )
    return rewritten


def _record_fields(content: bytes) -> bytes:
    checksum = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=")
    return b"sha256=%s,%d" % (checksum, len(content))
