"""Keep a closed or full standard stream from stopping the work or changing its exit status."""

from __future__ import annotations

import errno
import io
import os
import select
import sys
from typing import Any, TextIO


class _Output(io.FileIO):
    """A standard descriptor that discards what cannot be written."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        while not self.error:
            try:
                return os.write(self.fileno(), data)
            except BlockingIOError:  # whoever shares the pipe has made it non-blocking
                select.select([], [self], [])
            except OSError as error:
                self.error = error
        return len(data)


def _reserve_descriptors() -> None:
    """Keep the next file that is opened, such as a journal, from becoming a standard stream."""
    # These close on exec, so `installkit exec` passes the streams on as it got them.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(descriptor)


def _protected(stream: TextIO | None, descriptor: int) -> TextIO:
    encoding = stream.encoding if stream else "utf-8"
    return io.TextIOWrapper(
        io.BufferedWriter(_Output(descriptor, "w", closefd=False)),
        encoding=encoding,
        errors="surrogateescape" if encoding.lower() == "utf-8" else "backslashreplace",
        line_buffering=True,
    )


def protect() -> None:
    """Make every write to standard output and error succeed. A caller's own streams are kept."""
    _reserve_descriptors()
    if sys.stdout is sys.__stdout__:
        sys.stdout = _protected(sys.stdout, 1)
    if sys.stderr is sys.__stderr__:
        sys.stderr = _protected(sys.stderr, 2)


def warn_of_lost_output() -> None:
    """Warn that output was lost, unless its reader closed the pipe, as `head` does."""
    sys.stdout.flush()
    output = getattr(getattr(sys.stdout, "buffer", None), "raw", None)
    if isinstance(output, _Output) and output.error and output.error.errno != errno.EPIPE:
        print(f"warning: standard output is incomplete: {output.error.strerror}", file=sys.stderr)
