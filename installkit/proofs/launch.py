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


def take_controllers_on_trust() -> None:
    """horovodrun would import the framework only to ask whether the controller was built, which the ranks check."""
    launch: Any = importlib.import_module("horovod.runner.launch")
    launch.gloo_built = launch.mpi_built = lambda *_, **__: True


def main() -> None:
    preload, sys.argv = sys.argv[1], sys.argv[2:]
    keep_listeners_on_loopback()
    if "-np" in sys.argv:
        take_controllers_on_trust()
    elif preload:
        # --check-build forks for each question that it asks, and each fork would import it.
        importlib.import_module(preload)
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
