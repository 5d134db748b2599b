"""The line at the foot of a terminal that shows what is under way, and for how long."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.status import Status

_QUIET_SECONDS = 0.4  # a run with nothing to do ends before this, and never pays for importing rich


class LiveLine:
    def __init__(self) -> None:
        self._label, self._since = "", time.monotonic()
        self._status: Status | None = None
        self._drawing = threading.Lock()
        self._stopped = threading.Event()
        threading.Thread(target=self._tick, daemon=True).start()

    def update(self, label: str, since: float) -> None:
        self._label, self._since = label, since

    def _tick(self) -> None:
        if self._stopped.wait(_QUIET_SECONDS):
            return
        from rich.console import Console
        from rich.text import Text

        status = Console(stderr=True).status("")
        while not self._stopped.wait(0.1):
            with self._drawing, contextlib.suppress(OSError):
                seconds = int(time.monotonic() - self._since)
                line = f"{self._label} ({seconds // 60}:{seconds % 60:02})"
                status.update(Text(line, no_wrap=True, overflow="ellipsis"))
                if not self._status and not self._stopped.is_set():
                    self._status = status
                    status.start()

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Clear the line so that other output can be written. The next tick draws it again."""
        with self._drawing:
            if self._status:
                with contextlib.suppress(OSError):
                    self._status.stop()
                self._status = None
            yield

    def stop(self) -> None:
        self._stopped.set()
        with self.paused():
            pass
