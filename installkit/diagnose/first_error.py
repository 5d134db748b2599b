"""The first line of a tool's output that states a real error."""

from __future__ import annotations

import re
from collections.abc import Iterable

_ERROR = re.compile(
    r"(?i:\berror\b[ \w]{0,12}:|\bfatal\b ?\w{0,8} {0,4}:)|CMake Error"
    r"|\w(?:Error|Exception): |NCCL WARN|undefined (?:reference|symbol)"
    r"|multiple definition of|cannot find -l|Segmentation fault|Illegal instruction"
)
_NOT_THE_CAUSE = re.compile(
    r"subprocess-exited-with-error|CalledProcessError|ld returned \d|[Ww]arning:|^\$ |^\s*raise "
    r"|not a git repository|cannot find -l(?:aio|cufile|vt|mpe|lmpe)|libcufile\.so|\bconftest\.c"
    r"|\] failed call to cuInit"  # TensorFlow says so on every host without a GPU, and goes on
)
# These show that something failed, though no line says what.
_ONLY_A_FAILURE = re.compile(
    r"^(\w+\.)*[A-Z]\w*(Error|Exception|Iteration)$|^× |\bFAILED\b|\bKilled$|core dumped|Aborted"
    r"|^Exception: |^Traceback \(most|CalledProcessError|subprocess-exited-with-error"
    r"|exit(ed with)? ?(code|status) ?[:=]? -?[1-9]"
)
# Our build driver prints this when it recovers from a failed attempt.
_RECOVERED = "installkit: the errors above are harmless"
# Open MPI states a problem in a paragraph under this rule, and need not call it an error.
_RULE = "-" * 74


def first_error(lines: Iterable[str]) -> str:
    found, wants_more = "", False
    paragraph, in_paragraph = "", False
    last_resort = ""
    for line in lines:
        line = line[:2000].strip()
        if line == _RULE or not line:
            in_paragraph = not paragraph and (in_paragraph or line == _RULE)
        elif in_paragraph:
            paragraph = f"{paragraph} {line}"[:400].strip()
        says_little = not last_resort or last_resort.startswith("Traceback")
        if says_little and _ONLY_A_FAILURE.search(line):
            last_resort = line[:400]
        if line.startswith(_RECOVERED):
            found = last_resort = ""
        elif wants_more:
            found, wants_more = f"{found} {line}"[:400], False
        elif not found and _ERROR.search(line) and not _NOT_THE_CAUSE.search(line):
            found, wants_more = line[:400], line.startswith("CMake Error") and line.endswith(":")
    return found or paragraph or last_resort
