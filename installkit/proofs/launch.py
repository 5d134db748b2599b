"""Run a launcher script such as horovodrun, with its listeners kept on loopback.

Usage: launch.py PRELOAD SCRIPT [ARGUMENT...]
"""

from __future__ import annotations

import importlib
import runpy
import socket
import sys
from typing import Any


def keep_listeners_on_loopback() -> None:
    """Horovod's rendezvous server binds every interface, takes no password, and has no setting for either."""
    bind = socket.socket.bind

    def bind_to_loopback(self: socket.socket, address: Any) -> None:
        everywhere = self.family == socket.AF_INET and address[0] in ("", "0.0.0.0")
        bind(self, ("127.0.0.1", address[1]) if everywhere else address)

    socket.socket.bind = bind_to_loopback  # type: ignore[method-assign, assignment]


def main() -> None:
    preload, sys.argv = sys.argv[1], sys.argv[2:]
    keep_listeners_on_loopback()
    if preload:
        importlib.import_module(
            preload
        )  # horovodrun forks for each question that it asks, and each fork would import it
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
