"""Replace this process by a command, so that its input, output, signals and status are its own."""

from __future__ import annotations

import os
import signal
from collections.abc import Mapping, Sequence


def exec_process(argv: Sequence[str], env: Mapping[str, str]) -> str:
    """Only returns, with the reason, when the command cannot be started."""
    for number in (
        signal.SIGPIPE,
        signal.SIGXFSZ,
    ):  # Python ignores these, and that would be inherited
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(argv[0], list(argv), env)
    except (OSError, ValueError) as error:
        return f"Cannot run {argv[0]}: {getattr(error, 'strerror', error)}"
