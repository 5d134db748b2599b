"""Read requirements files, with every bad line reported at once."""

from __future__ import annotations

import argparse
import os
import re
import shlex
import urllib.parse
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NoReturn

from installkit.diagnose.findings import warning
from installkit.model.findings import Finding
from installkit.model.text import decoded
from installkit.packages.locations import is_url, without_login
from installkit.packages.settings import remember_credentials
from installkit.project import formats
from installkit.project.locks import is_lock
from installkit.project.wanted import BadLine, Wanted, parse_wanted
from installkit.recipe.problems import Problems, Where

_VALUED = (
    ("--index-url", "-i", "--pypi-url"),
    ("--extra-index-url",),
    ("--find-links", "-f"),
    ("--trusted-host",),
    ("--no-binary",),
    ("--only-binary",),
    ("--use-feature",),
)
_SWITCHES = ("--no-index", "--pre", "--prefer-binary")
_FOR_RECIPES = ("--config-settings", "-C", "--global-option", "--install-option")


@dataclass
class Project:
    """All that the requirements and their files ask for."""

    wanted: list[Wanted] = field(default_factory=list)
    constraints: list[Wanted] = field(default_factory=list)
    pip_options: list[str] = field(default_factory=list)  # where and how to look for packages
    requires_hashes: bool = False
    notes: list[Finding] = field(default_factory=list)


class _Options(argparse.ArgumentParser):
    """The options that a line may have."""

    def __init__(self) -> None:
        super().__init__(add_help=False)
        for flags in (*_VALUED, ("--requirement", "-r"), ("--constraint", "-c"), ("--hash",)):
            self.add_argument(*flags, action="append", default=[], dest=flags[0])
        for flag in (*_SWITCHES, "--require-hashes"):
            self.add_argument(flag, action="store_true", dest=flag)
        self.add_argument("--editable", "-e", dest="--editable")

    def error(self, message: str) -> NoReturn:
        advice = ""
        if any(f" {flag}" in message for flag in _FOR_RECIPES):
            advice = "A build's options go in a recipe, as `config_settings` or `env`."
        raise BadLine(message.replace("unrecognized arguments", "unknown option"), advice)


def logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield each line that says something, with its continuations, and its first line's number."""
    pending, first = "", 0
    for number, physical in enumerate([*re.split(r"\r\n|\r|\n", text), ""], 1):
        line = re.sub(r"(^|\s)#.*", "", physical.lstrip("\ufeff")).rstrip()
        first = first if pending else number
        pending += line.removesuffix("\\")
        if not line.endswith("\\"):
            if pending.strip():
                yield first, pending.strip()
            pending = ""


class Reader:
    """Gathers one `Project`. `download` returns a local copy of a file that a URL names."""

    def __init__(self, env: Mapping[str, str], download: Callable[[str], Path]) -> None:
        self._env, self._download = env, download
        self._project = Project()
        self._problems = Problems("requirements-invalid")
        self._options = _Options()
        self._open: list[str] = []  # the files that are being read

    def finish(self) -> Project:
        self._problems.raise_any()
        return self._project

    def read_line(
        self, line: str, where: Where, folders: Sequence[Path], *, constrains: bool = False
    ) -> None:
        """A relative path is looked for in each of `folders`."""
        try:
            self._read_line(line, where, folders, constrains)
        except BadLine as bad:
            self._problems.add(where, *bad.args)

    def read_file(self, name: str, named_at: Where, *, constrains: bool = False) -> None:
        identity = name if is_url(name) else os.path.realpath(name)
        if identity in self._open:
            self._problems.add(named_at, f"{name} includes itself", "Remove this line.")
            return
        self._open.append(identity)
        try:
            self._read_file(name, constrains)
        except OSError as error:
            self._problems.add(named_at, f"cannot read {name}: {error.strerror}")
        except formats.BadFile as bad:
            self._problems.add(Where(without_login(name), bad.line), bad.cause, bad.advice)
        finally:
            self._open.pop()

    def _read_file(self, name: str, constrains: bool) -> None:
        path = self._download(name) if is_url(name) else Path(name)
        raw = path.read_bytes()
        # A comment in a local code page must not matter. On other lines its bytes are reported.
        text = decoded(raw, errors="replace").rstrip("\x1a")
        if "\0" in text:
            cause = "is not text, or is UTF-16 with no byte order mark"
            raise formats.BadFile(1, cause, "Save it as UTF-8.")
        if is_lock(name):
            cause = "is a lock, which says all that there is to install"
            raise formats.BadFile(0, cause, "Name it alone, as a file on this host.")
        if name.endswith(".toml"):
            lines, folders = formats.pyproject_lines(text), [path.parent]
        elif name.endswith((".yml", ".yaml")):
            lines, left = formats.environment_lines(path, self._problems)
            folders = [path.parent]
            if left:
                summary = f"{name} has conda packages, which were left to conda"
                self._project.notes.append(warning("conda-entries-left", summary, left))
        else:
            lines, folders = list(logical_lines(text)), [Path(), path.parent]
        for number, line in lines:
            line = re.sub(r"\$\{([A-Z0-9_]+)\}", self._variable, line)
            self.read_line(line, Where(name, number), folders, constrains=constrains)

    def _variable(self, found: re.Match[str]) -> str:
        return self._env.get(found[1]) or found[0]

    def _read_line(
        self, line: str, where: Where, folders: Sequence[Path], constrains: bool
    ) -> None:
        if unset := re.search(r"\$\{([A-Z0-9_]+)\}", line):
            raise BadLine(f"the variable {unset[1]} is not set", "Export it.")
        text, rest = re.split(r"(?:^|\s+)(?=-)|$", line, maxsplit=1)
        try:
            options = vars(self._options.parse_args(shlex.split(rest)))
        except ValueError as fault:
            raise BadLine(f"this line cannot be read: {fault}", "") from None
        if text and options["--editable"]:
            raise BadLine("-e must start its line", "")
        if stated := text or options["--editable"]:
            wanted = parse_wanted(stated, where, folders, editable=not text)
            wanted = replace(wanted, hashes=list(map(_sha256, options["--hash"])))
            if constrains and (wanted.location or not wanted.name):
                raise BadLine("a constraint cannot name a path or a URL", "Make it a requirement.")
            (self._project.constraints if constrains else self._project.wanted).append(wanted)
            self._project.requires_hashes |= bool(wanted.hashes)
        elif options["--hash"]:
            raise BadLine("this hash belongs to no requirement", "End the line above with \\.")
        self._take_options(options, where, folders[-1], constrains)

    def _take_options(
        self, options: Mapping[str, list[str]], where: Where, folder: Path, constrains: bool
    ) -> None:
        for flag, *_ in _VALUED:
            for value in options[flag]:
                remember_credentials(value)
                is_beside = flag == "--find-links" and os.path.exists(folder / value)
                value = os.path.abspath(folder / value) if is_beside else value
                self._project.pip_options.append(f"{flag}={value}")
        self._project.pip_options += [flag for flag in _SWITCHES if options[flag]]
        self._project.requires_hashes |= bool(options["--require-hashes"])
        for flag in ("--requirement", "--constraint"):
            for name in options[flag]:
                if is_url(where.file):
                    name = urllib.parse.urljoin(where.file, name)
                elif not is_url(name):
                    name = str(folder / os.path.expanduser(name))
                self.read_file(name, where, constrains=constrains or flag == "--constraint")


def _sha256(text: str) -> str:
    if not re.fullmatch(r"sha256:[0-9a-fA-F]{64}", text):
        raise BadLine(f"'{text[:80]}' is no SHA-256", "Write sha256: and 64 hexadecimal digits.")
    return text.removeprefix("sha256:").lower()
