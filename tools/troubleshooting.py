"""Write docs/troubleshooting.md from the catalogue, and from what the tests provoke and detect.

Usage: python -m tools.troubleshooting
"""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from installkit.diagnose.causes import Cause, catalogue, causes
from installkit.diagnose.signs import compile_signs

ROOT = Path(__file__).absolute().parent.parent
PAGE = ROOT / "docs/troubleshooting.md"
# Any other group follows these, under its own name.
TITLES = {
    "cuda": "CUDA",
    "compiler": "Compilers",
    "nccl": "NCCL",
    "mpi": "MPI",
    "horovod": "Horovod",
    "deepspeed": "DeepSpeed",
    "mpi4py": "mpi4py",
    "python": "Python and pip",
    "cluster": "Across hosts",
}
HEAD = """# Troubleshooting

<!-- `make docs` writes this from installkit/diagnose/catalogue/ and recipes/*/causes.yaml. -->

Every finding that installkit reports has an entry here, under its id. Run `installkit explain LOG`
on a failure, or `installkit doctor` before one: see [Diagnosis](diagnosis.md). `RECIPE` in a
command stands for your recipe.

`explain` recognises the {known} causes, and `doctor` detects {detected}
of them with no recipe named. The tests reproduce {reproduced} for real. The others come only from
public reports and from the tools' own source, so their signs and remedies are untried here, and
`doctor`'s checks for them have only met made-up hosts.
"""


def _nodes(path: Path) -> Iterator[ast.AST]:
    return ast.walk(ast.parse(path.read_bytes()))


def reproduced() -> set[str]:
    """Return the ids that tests marked with `provokes` bring about."""
    return {
        ast.literal_eval(argument)
        for path in (ROOT / "tests").rglob("test_*.py")
        for node in _nodes(path)
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("mark.provokes")
        for argument in node.args
    }


def detected() -> set[str]:
    """Return the ids that `doctor` is tested to find on a made-up host."""
    for node in _nodes(ROOT / "tests/support/faults.py"):
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "FAULTS":
            assert isinstance(node.value, ast.Dict)
            return {ast.literal_eval(key) for key in node.value.keys if key}
    raise LookupError("tests/support/faults.py has no FAULTS")


def _entry(cause: Cause, real: Collection[str], by_doctor: Collection[str]) -> str:
    finding = cause.finding("error", ())
    summary = f"{finding.summary}."
    notes = []
    if cause.signs:
        sign = re.sub(r"\{\w+\}", "...", compile_signs(cause.signs)[0].phrase.text)
        summary += f" You may see `` {sign} ``."
        notes.append("Reproduced." if cause.id in real else "From reports.")
    elif cause.lacks:
        summary += (
            f" `explain` knows it by the {cause.lacks[0]['kind'].split()[0]} that a log misses."
        )
        notes.append("Reproduced." if cause.id in real else "From reports.")
    if cause.id in by_doctor:
        notes.append("`doctor` detects it.")
    paragraphs = [f"### {cause.id}", summary, finding.remedy, cause.note]
    if finding.commands:
        paragraphs.append("\n".join(["```sh", *finding.commands, "```"]))
    if notes:
        paragraphs.append(f"*{' '.join(notes)}*")
    return "\n\n".join(filter(None, paragraphs))


def page() -> str:
    real, by_doctor = reproduced(), detected()
    # A symptom is reported as `symptom-only`, never under its own id.
    entries = [cause for cause in catalogue().values() if not cause.likely]
    head = HEAD.format(known=len(causes()), detected=len(by_doctor), reproduced=len(real))
    parts = [head.rstrip()]
    for group in dict.fromkeys([*TITLES, *(cause.group for cause in entries)]):
        parts.append(f"## {TITLES.get(group, group.capitalize())}")
        parts += [_entry(cause, real, by_doctor) for cause in entries if cause.group == group]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
