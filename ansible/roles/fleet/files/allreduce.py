"""One host's rank of an allreduce over Gloo, through Horovod if it is installed, or else torch.

Ansible starts the ranks, so the hosts need no ssh among themselves.
Usage: allreduce.py RANK SIZE ADDRESS PORT SECONDS
"""

from __future__ import annotations

import datetime
import http.server
import importlib.util
import os
import socket
import sys
import threading
import time
from typing import Any, ClassVar


class Rendezvous(http.server.BaseHTTPRequestHandler):
    """The store through which Horovod's ranks exchange addresses.

    Horovod's own store picks its port, and listens on every interface.
    """

    stored: ClassVar[dict[str, bytes]] = {}

    def answer(self, body: bytes | None) -> None:
        self.send_response(404 if body is None else 200)
        self.send_header("Content-Length", str(len(body or b"")))
        self.end_headers()
        self.wfile.write(body or b"")

    def do_GET(self) -> None:
        self.answer(self.stored.get(self.path))

    def do_PUT(self) -> None:
        self.stored[self.path] = self.rfile.read(int(self.headers["Content-Length"]))
        self.answer(b"")

    def do_DELETE(self) -> None:
        self.answer(b"")

    def log_message(self, *_: Any) -> None:
        pass


def interface_towards(address: str) -> str:
    import psutil  # Horovod and DeepSpeed both bring it

    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.connect((address, 9))
        own = probe.getsockname()[0]
    return str(
        next(
            name
            for name, found in psutil.net_if_addrs().items()
            if own in [one.address for one in found]
        )
    )


def wait_for(address: str, port: int, seconds: int) -> None:
    deadline = time.monotonic() + seconds
    while True:
        try:
            return socket.create_connection((address, port), 5).close()
        except OSError as error:
            if time.monotonic() > deadline:
                sys.exit(f"The first host cannot be reached at {address}:{port}: {error}")
            time.sleep(0.2)


def with_horovod(mine: Any, rank: int, size: int, address: str, port: int, seconds: int) -> Any:
    if rank == 0:
        http.server.ThreadingHTTPServer.request_queue_size = 1024
        server = http.server.ThreadingHTTPServer((address, port), Rendezvous)
        threading.Thread(target=server.serve_forever, daemon=True).start()
    wait_for(address, port, seconds)
    settings = {"CONTROLLER": "gloo", "CPU_OPERATIONS": "gloo", "HOSTNAME": f"host-{rank}"}
    settings.update(GLOO_RENDEZVOUS_ADDR=address, GLOO_IFACE=interface_towards(address))
    numbers = {
        "RANK": rank,
        "SIZE": size,
        "CROSS_RANK": rank,
        "CROSS_SIZE": size,
        "LOCAL_RANK": 0,
        "LOCAL_SIZE": 1,
    }
    numbers.update(GLOO_RENDEZVOUS_PORT=port, GLOO_TIMEOUT_SECONDS=seconds)
    os.environ.update(
        {f"HOROVOD_{name}": str(value) for name, value in {**settings, **numbers}.items()}
    )
    import horovod.torch as hvd

    hvd.init()
    total = hvd.allreduce(mine, op=hvd.Sum)
    hvd.shutdown()
    return total


def with_torch(mine: Any, rank: int, size: int, address: str, port: int, seconds: int) -> Any:
    from torch import distributed

    if rank:
        wait_for(address, port, seconds)
    os.environ["GLOO_SOCKET_IFNAME"] = interface_towards(address)
    distributed.init_process_group(
        "gloo", f"tcp://{address}:{port}", datetime.timedelta(seconds=seconds), size, rank
    )
    distributed.all_reduce(mine)
    distributed.destroy_process_group()
    return mine


def main() -> None:
    import torch

    rank, size, port, seconds = map(int, sys.argv[1:3] + sys.argv[4:])
    reduce = with_horovod if importlib.util.find_spec("horovod") else with_torch
    total = reduce(torch.full((1024,), rank + 1.0), rank, size, sys.argv[3], port, seconds)
    if set(total.tolist()) != {size * (size + 1) / 2}:
        sys.exit(f"The sum across {size} hosts is wrong: {total[:4].tolist()}")
    print(f"{size} hosts summed to {total[0]:g}")


if __name__ == "__main__":
    main()
