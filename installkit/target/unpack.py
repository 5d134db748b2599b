"""Unpack wheels into a staging folder, laid out as they will be installed."""

from __future__ import annotations

import io
import os
import shlex
import warnings
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

import installer
from installer.destinations import SchemeDictionaryDestination
from installer.exceptions import InstallerError
from installer.records import RecordEntry
from installer.sources import WheelFile
from installer.utils import Scheme

from installkit.model.errors import failure
from installkit.model.findings import Finding


class _Destination(SchemeDictionaryDestination):
    def write_to_fs(self, scheme: Scheme, path: str, stream: BinaryIO, is_executable: bool) -> RecordEntry:
        if os.path.isabs(path) or ".." in Path(path).parts:
            raise ValueError(f"{path} would be written outside the environment")
        Path(f"{self.destdir or ''}{self.scheme_dict[scheme]}", path).unlink(missing_ok=True)  # wheels may share a file
        if scheme == "scripts":
            stream = io.BytesIO(self._with_working_shebang(stream.read()))
        return super().write_to_fs(scheme, path, stream, is_executable or scheme == "scripts")

    def _with_working_shebang(self, script: bytes) -> bytes:
        """The kernel splits a #! line at spaces and cuts it short; the other form is both shell and Python."""
        line = os.fsencode(f"#!{self.interpreter}\n")
        if not script.startswith(line) or (b" " not in line and len(line) < 128):
            return script
        relay = f"#!/bin/sh\n'''exec' {shlex.quote(self.interpreter)} \"$0\" \"$@\"\n'''\n"
        return os.fsencode(relay) + script[len(line) :]


def unpacked_size(wheel: Path) -> int:
    try:
        with zipfile.ZipFile(wheel) as archive:
            return sum(member.file_size + 4096 for member in archive.infolist())
    except zipfile.BadZipFile:
        return 0  # unpacking will say so


def unpack(wheel: Path, scheme: Mapping[str, str], python: Path, stage: Path | None = None) -> None:
    """With `stage`, a file for /a/b is written to STAGE/a/b."""
    paths = {**scheme, "headers": os.path.join(scheme["headers"], wheel.name.partition("-")[0])}
    destination = _Destination(paths, str(python), "posix", destdir=str(stage) if stage else None)
    try:
        with WheelFile.open(wheel) as source, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            installer.install(source, destination, {"INSTALLER": b"installkit\n"})
    except (zipfile.BadZipFile, InstallerError, ValueError, KeyError) as error:
        raise failure(Finding("wheel-invalid", "error", f"{wheel.name} cannot be installed", [str(error)])) from error
