"""A host's network interfaces, and whether the other hosts answer on theirs."""

from __future__ import annotations

import array
import contextlib
import fcntl
import os
import socket
import struct
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

_GET_ADDRESSES, _GET_FLAGS = 0x8912, 0x8913
_RECORD_BYTES, _MOST_ADDRESSES = 40, 1024
_UP, _RUNNING = 0x1, 0x40
_PATIENCE = 4


def _addresses(probe: socket.socket) -> Iterator[tuple[str, str]]:
    """Yield each IPv4 address with its interface's name, in the kernel's order."""
    records = array.array("B", bytes(_RECORD_BYTES * _MOST_ADDRESSES))
    request = struct.pack("iP", len(records), records.buffer_info()[0])
    (length,) = struct.unpack_from("i", fcntl.ioctl(probe, _GET_ADDRESSES, request))
    for name, address in struct.iter_unpack("16s4x4s16x", records.tobytes()[:length]):
        yield os.fsdecode(name.partition(b"\0")[0]), socket.inet_ntoa(address)


def find_interfaces() -> dict[str, dict[str, object]]:
    """Return those that are up and have an IPv4 address. A second address of eth0 is `eth0#2`."""
    found: dict[str, dict[str, object]] = {}
    seen: Counter[str] = Counter()
    with socket.socket() as probe:
        for name, address in _addresses(probe):
            seen[name] += 1
            request = struct.pack("256s", os.fsencode(name))
            with contextlib.suppress(OSError):
                (flags,) = struct.unpack_from("H", fcntl.ioctl(probe, _GET_FLAGS, request), 16)
                if flags & _UP:
                    key = name if seen[name] == 1 else f"{name}#{seen[name]}"
                    found[key] = {"address": address, "has_link": bool(flags & _RUNNING)}
    return found


def device_of(interface: str) -> str:
    return interface.partition("#")[0]


def listen(token: str, address: str) -> int:
    """Answer each caller with the token, since two hosts may have one address. Return the port."""
    server = socket.create_server((address, 0), backlog=256)

    def serve() -> None:
        while True:
            with contextlib.suppress(OSError), server.accept()[0] as caller:
                caller.sendall(token.encode())

    threading.Thread(target=serve, daemon=True).start()
    return int(server.getsockname()[1])


def answering(targets: Sequence[tuple[str, int, str]]) -> list[bool]:
    def answers(target: tuple[str, int, str]) -> bool:
        address, port, token = target
        with (
            contextlib.suppress(OSError),
            socket.create_connection((address, port), _PATIENCE) as call,
        ):
            return call.recv(100) == token.encode()
        return False

    with ThreadPoolExecutor(max(len(targets), 1)) as pool:
        return list(pool.map(answers, targets))


def free_port(wanted: int) -> int:
    """Return 0 if the wanted one is taken."""
    with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", wanted)) as server:
        return int(server.getsockname()[1])
    return 0
