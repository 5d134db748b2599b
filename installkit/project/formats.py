"""The requirements in a pyproject.toml or a conda environment.yml, with their line numbers."""

from __future__ import annotations

import re
import shlex
import sys
from pathlib import Path
from typing import Any

from installkit.recipe.document import Fields, Items, Text, read_document
from installkit.recipe.problems import Problems

Lines = list[tuple[int, str]]


class BadFile(Exception):
    def __init__(self, line: int, cause: str, advice: str = "") -> None:
        super().__init__(cause)
        self.line, self.cause, self.advice = line, cause, advice


def parse_toml(text: str) -> dict[str, Any]:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as fault:
        line = re.search(r"at line ([0-9]+)", str(fault))
        raise BadFile(int(line[1]) if line else 0, f"is not valid TOML: {fault}") from None


def pyproject_lines(text: str) -> Lines:
    document = parse_toml(text)
    project = document.get("project")
    whole = "`installkit install FOLDER` installs the project with all that it needs."
    if not isinstance(project, dict):
        raise BadFile(0, "has no [project] table", whole)
    if "dependencies" in project.get("dynamic", ()):
        dynamic = document.get("tool", {}).get("setuptools", {}).get("dynamic", {})
        files = dynamic.get("dependencies", {}).get("file")
        if not files:
            raise BadFile(0, "leaves its dependencies to its build backend", whole)
        names = [files] if isinstance(files, str) else files
        return [(_line_of(name, text), f"-r {shlex.quote(name)}") for name in names]
    stated = project.get("dependencies", [])
    if not isinstance(stated, list) or not all(isinstance(line, str) for line in stated):
        raise BadFile(_line_of("dependencies", text), "dependencies must be a list of strings")
    return [(_line_of(line, text), line.strip()) for line in stated]


def _line_of(value: str, text: str) -> int:
    """Return where a string is, as the parser does not say. It is 0 for one that has escapes."""
    found = re.search(rf"""["']{re.escape(value)}["']|(?m:^){re.escape(value)}\b""", text)
    return text.count("\n", 0, found.start()) + 1 if found else 0


def environment_lines(path: Path, problems: Problems) -> tuple[Lines, list[str]]:
    """Return the lines of the pip section, and the conda entries."""
    document = read_document(path, problems)
    if document is None:
        return [], []
    entries = document.get(Text("dependencies")) if isinstance(document, Fields) else None
    if not isinstance(entries, Items):
        advice = (
            "A conda environment has a list of that name. For a recipe, use `installkit apply`."
        )
        raise BadFile(1, "has no `dependencies`", advice)
    lines, left = [], []
    for entry in entries:
        section = entry.get(Text("pip")) if isinstance(entry, Fields) else None
        if isinstance(entry, Text):
            left.append(str(entry))
        elif isinstance(section, Items) and all(isinstance(line, Text) for line in section):
            lines += [(line.where.line, str(line)) for line in section]
        elif section != "":
            raise BadFile(entry.where.line, "this is neither a package nor a `pip:` list")
    return lines, [entry for entry in left if not re.match(r"pip\b(?![\w.-])", entry)]
