"""What a job's launcher starts on each host: it asks the agent there which rank to run.

Usage: job_rank.py ATTEMPT

The rank inherits what the launcher gave this process, and writes to the agent. It is killed when
the agent hangs up, so that nothing depends on the launcher to end it.
"""

from __future__ import annotations

import contextlib
import json
import os
import socket
import subprocess
import sys
import threading
from typing import Any


def address_in(folder: str) -> str:
    """Return where this host's agent listens. Several hosts may share the folder."""
    return f"{folder}/{os.uname().nodename[:50]}-{os.stat('/proc/self/ns/net').st_ino}"


def ask(attempt: str) -> tuple[socket.socket, dict[str, Any]]:
    agent = socket.socket(socket.AF_UNIX)
    agent.connect(address_in(os.path.dirname(os.path.abspath(__file__))))
    agent.sendall(json.dumps({"attempt": attempt, "env": dict(os.environ)}).encode() + b"\n")
    order = agent.makefile("rb").readline()
    if not order:  # the attempt is over
        sys.exit(0)
    return agent, json.loads(order)


def run_rank(agent: socket.socket, order: dict[str, Any]) -> None:
    rank = subprocess.Popen(
        order["argv"],
        env=order["env"],
        cwd=order["cwd"],
        stdin=subprocess.DEVNULL,
        stdout=agent.fileno(),
        stderr=agent.fileno(),
        close_fds=False,  # MPICH's launcher talks to a rank through a descriptor
    )

    def kill_when_the_agent_hangs_up() -> None:
        with contextlib.suppress(OSError):
            agent.recv(1)
        rank.kill()

    threading.Thread(target=kill_when_the_agent_hangs_up, daemon=True).start()
    status = rank.wait()
    with contextlib.suppress(OSError):
        agent.sendall(f"\ninstallkit-ended:{status if status >= 0 else 128 - status}\n".encode())
        agent.shutdown(socket.SHUT_WR)


def main() -> None:
    orders = [ask(sys.argv[-1])]
    # Under srun there is one task on each node, which starts all of that node's ranks.
    orders += [ask(sys.argv[-1]) for _ in range(orders[0][1]["others"])]
    for order in orders:
        threading.Thread(target=run_rank, args=order).start()


if __name__ == "__main__":
    main()
