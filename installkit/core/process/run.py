"""Run a command under the guard, with a timeout that holds and output in bounded memory."""

from __future__ import annotations

import contextlib
import marshal
import os
import select
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Union

from installkit.core.process.parallel import raise_if_cancelled
from installkit.core.records import dataclass

Argv = Sequence[Union[str, Path]]
KEPT_CHARACTERS = 1 << 20
_BLOCK = 1 << 16
_GUARD = str(Path(__file__).with_name("guard.py"))


@dataclass(frozen=True)
class Outcome:
    status: int | None  # None after a timeout
    output: str  # the end of standard output and error, interleaved

    @property
    def ok(self) -> bool:
        return self.status == 0

    @property
    def ending(self) -> str:
        return "timed out" if self.status is None else f"exited with status {self.status}"

    @property
    def last_line(self) -> str:
        """The last line that is more than a rule of dashes or the like."""
        lines = (line.strip() for line in reversed(self.output.split("\n")))
        return next((line[:300] for line in lines if line.strip("-=*")), self.ending)


def run(
    argv: Argv,
    *,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    timeout: float | None = 60,
    on_output: Callable[[str], object] | None = None,
) -> Outcome:
    """Run a command with `env` as its whole environment.

    `on_output` gets whole lines, several at a time when they come fast.
    """
    from installkit.core.process.start import start  # an apply with nothing to do needs none

    env = os.environ if env is None else env
    variables = {os.fsencode(name): os.fsencode(value) for name, value in env.items()}
    if sys.flags.utf8_mode and variables.get(b"PYTHONUTF8") == b"0":
        variables[b"PYTHONUTF8"] = b"1"  # pip, venv and the target must read paths as we do
    words = [os.fsencode(word) for word in argv]
    order = marshal.dumps((words, variables, os.fsencode(cwd or os.getcwd())))
    guard = start([sys.executable, "-I", "-S", _GUARD], os.environ, cwd="/")
    lifeline, stream = guard.stdin, guard.stdout
    assert lifeline and stream
    output = ""
    try:
        lifeline.write(order)
        lifeline.flush()
        for text in whole_lines(stream.fileno(), timeout):
            output = output[-KEPT_CHARACTERS:] + text
            if on_output:
                on_output(text)
        return Outcome(guard.wait(), output)
    except _Overdue:
        return Outcome(None, output)
    finally:
        with contextlib.suppress(BrokenPipeError):
            lifeline.close()
        stream.close()
        guard.wait()


class _Overdue(Exception):
    pass


def whole_lines(descriptor: int, timeout: float | None) -> Iterator[str]:
    """Yield what arrives, several lines at a time when they come fast, until the job is stopped."""
    deadline = time.monotonic() + (timeout or float("inf"))
    poller = select.poll()
    poller.register(descriptor, select.POLLIN)
    pending = b""
    while (left := deadline - time.monotonic()) > 0:
        raise_if_cancelled()
        if not poller.poll(min(left, 0.1) * 1000):
            continue
        block = os.read(descriptor, _BLOCK)
        if not block:
            break
        pending += block
        cut = pending.rfind(b"\n") + 1
        if not cut and len(pending) > KEPT_CHARACTERS:
            cut = len(pending)
        if cut:
            yield pending[:cut].decode(errors="replace")
            pending = pending[cut:]
    if pending:
        yield pending.decode(errors="replace")
    if left <= 0:
        raise _Overdue
