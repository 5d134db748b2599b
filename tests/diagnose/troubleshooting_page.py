"""Write docs/troubleshooting.md from the catalogue, and from what the tests provoke and detect."""

import re

from installkit.diagnose.causes import causes, fill
from tests.support.ailments import CASES
from tests.support.world import ROOT

PAGE = ROOT / "docs/troubleshooting.md"
GROUPS = {
    "cuda": "CUDA",
    "compiler": "Compilers",
    "nccl": "NCCL",
    "mpi": "MPI",
    "horovod": "Horovod",
}
GROUPS |= {"deepspeed": "DeepSpeed", "python": "Python and pip"}
HEAD = """# Troubleshooting

<!-- `make docs` writes this page from installkit/diagnose/catalogue/. -->

Run `installkit explain LOG` on a failure, or `installkit doctor` before one: see [Diagnosis](diagnosis.md).
`explain` knows all {all} causes below, and `doctor` detects {detected} of them with no recipe named.

The tests reproduce {reproduced} for real. The others come only from public reports and from the tools' own source,
so their signatures and remedies are untried here, and `doctor`'s checks for them have only met made-up hosts.
"""


def reproduced():
    sources = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    return {
        name
        for listed in re.findall(r"mark\.provokes\(([^)]*)\)", sources)
        for name in re.findall(r'"(.*?)"', listed)
    }


def page():
    real = reproduced()
    assert real <= causes().keys()
    text = HEAD.format(all=len(causes()), detected=len(CASES), reproduced=len(real))
    for group, title in GROUPS.items():
        text += f"\n## {title}\n"
        for cause in (cause for cause in causes().values() if cause.group == group):
            finding = cause.finding("error", ())
            notes = [
                "Reproduced." if cause.id in real else "From reports.",
                *["`doctor` detects it."] * (cause.id in CASES),
            ]
            notes += [f"Retry: {cause.retry}."] * (cause.retry != "no")
            sign = fill(re.sub(r"\{\w+\}", "...", cause.signs[0].phrase.text), {})
            text += f"\n### {cause.id}\n\n{finding.summary}. You may see `` {sign} ``.\n\n{finding.remedy}\n\n"
            text += "```sh\n{}\n```\n\n".format("\n".join(finding.commands)) * bool(
                finding.commands
            )
            text += f"*{' '.join(notes)}*\n"
    return text


if __name__ == "__main__":
    PAGE.write_text(page())
