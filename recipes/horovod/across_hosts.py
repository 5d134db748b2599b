"""One of a cluster's ranks: Horovod's collectives, and training that must match one process."""

from __future__ import annotations

import http.server
import os
import runpy
import sys
import threading
from pathlib import Path
from typing import Any, ClassVar

import torch


class Rendezvous(http.server.BaseHTTPRequestHandler):
    """The store through which Horovod's ranks exchange addresses. Its own binds every interface."""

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


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 1024


def rendezvous_port(device: str) -> int:
    port = torch.zeros(1, dtype=torch.int64, device=device)
    if os.environ["RANK"] == "0":
        server = Server((os.environ["MASTER_ADDR"], 0), Rendezvous)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        port += server.server_port
    torch.distributed.broadcast(port, 0)
    return int(port.item())


def join_as_horovodrun_would(device: str) -> None:
    env = os.environ
    sizes = [int(size) for size in env["PROOF_RANKS_BY_HOST"].split(",")]
    # The hosts that have a rank of this local number.
    across = [host for host, size in enumerate(sizes) if size > int(env["LOCAL_RANK"])]
    settings = {
        "CONTROLLER": "gloo",
        "CPU_OPERATIONS": "gloo",
        "HOSTNAME": f"host-{env['GROUP_RANK']}",
        "GLOO_IFACE": env["PROOF_INTERFACE"],
        "GLOO_RENDEZVOUS_ADDR": env["MASTER_ADDR"],
        "GLOO_RENDEZVOUS_PORT": rendezvous_port(device),
        "GLOO_TIMEOUT_SECONDS": 3600,
        "RANK": env["RANK"],
        "SIZE": env["WORLD_SIZE"],
        "LOCAL_RANK": env["LOCAL_RANK"],
        "LOCAL_SIZE": env["LOCAL_WORLD_SIZE"],
        "CROSS_RANK": across.index(int(env["GROUP_RANK"])),
        "CROSS_SIZE": len(across),
    }
    env.update({f"HOROVOD_{name}": str(value) for name, value in settings.items()})


def main() -> None:
    is_launched = "PROOF_LAUNCHED" in os.environ
    if not is_launched:
        join_as_horovodrun_would(os.environ["PROOF_GROUP_DEVICE"])
    ranks = runpy.run_path(str(Path(__file__).with_name("torch_ranks.py")))
    hvd, device = ranks["hvd"], torch.device(os.environ["PROOF_DEVICE"])
    ranks["do_without_the_compiler"]()
    hvd.init()
    if hvd.size() != int(os.environ["PROOF_RANKS"]):
        sys.exit(f"this rank sees {hvd.size()} ranks: the launcher and the library do not match")
    if is_launched:
        device = ranks["choose_device"](device.type)
    ranks["check_collectives"](device)
    before, after = ranks["train"](device)
    summary = f"{hvd.size()} Horovod ranks trained under {'MPI' if hvd.mpi_enabled() else 'Gloo'}"
    summary += f": loss {before:.2f} -> {after:.2f}, weights equal"
    hvd.shutdown()
    Path("summary.txt").write_text(summary)


if __name__ == "__main__":
    main()
