"""Variables written for shells and other readers. A value is always text, never code."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping
from pathlib import Path

from installkit.model.findings import Finding
from installkit.target.storage import write_atomically

_BEGIN, _END = "# >>> installkit: rewritten by every apply >>>", "# <<< installkit <<<"
_OURS = "INSTALLKIT_MANAGED"  # a .deepspeed_env can hold no comment, so a variable lists the lines that are ours


def fish_quote(value: str) -> str:
    return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"


def _dotenv_quote(value: str) -> str:
    if re.fullmatch(r"[\w./:,+=@%-]*", value, re.ASCII):
        return value
    if "'" not in value and "\n" not in value:
        return f"'{value}'"
    return '"' + re.sub(r'([\\"$`])', r"\\\1", value).replace("\n", "\\n") + '"'


def render(variables: Mapping[str, str], form: str) -> str:
    line, quote = {
        "sh": ("export {}={}", shlex.quote),
        "fish": ("set -gx {} {};", fish_quote),
        "dotenv": ("{}={}", _dotenv_quote),
    }[form]
    return "\n".join(line.format(name, quote(value)) for name, value in variables.items())


def read_exactly(path: Path) -> str:
    return path.read_bytes().decode(errors="surrogateescape") if path.is_file() else ""


def with_block(text: str, block: str) -> str:
    """`text` with our block replaced, added or, when `block` is empty, removed. The user's lines stay."""
    ours = f"{_BEGIN}\n{block}{_END}\n" if block else ""
    if found := re.search(
        rf"(?ms)^{re.escape(_BEGIN)}\n(?:(?!^{re.escape(_BEGIN)}).)*^{re.escape(_END)}\n?", text
    ):
        return text[: found.start()] + ours + text[found.end() :]
    return text + ("\n" if ours and text and not text.endswith("\n") else "") + ours


def update_deepspeed_env(path: Path, variables: Mapping[str, str]) -> tuple[bool, list[Finding]]:
    """Whether the file changed. Where the user has a line for the same variable, theirs stands."""
    before = read_exactly(path)
    lines = [(line.partition("=")[0], line) for line in before.splitlines()]
    managed = {
        name
        for key, line in lines
        if key == _OURS
        for name in (_OURS, *line.partition("=")[2].split(","))
    }
    theirs = [(key, line) for key, line in lines if key not in managed]
    ours = {
        name: value
        for name, value in variables.items()
        if name not in dict(theirs) and "\n" not in value
    }
    added = [f"{name}={value}" for name, value in {**ours, _OURS: ",".join(ours)}.items()]
    after = "".join(f"{line}\n" for line in (*(line for _, line in theirs), *added))
    if after != before:
        write_atomically(path.resolve(), after)
    broken = [f"line {number}" for number, (_, line) in enumerate(theirs, 1) if "=" not in line]
    summary = f"{path} has lines with no `=`, on which DeepSpeed's launcher may crash"
    return after != before, [
        Finding("deepspeed-env-malformed", "warning", summary, broken, "Remove them.")
    ] * bool(broken)
