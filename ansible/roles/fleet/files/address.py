"""Print the address of this host, the first, at which the others should reach it.

Usage: address.py GIVEN OWN_NAME [OTHER_NAME...]
GIVEN is installkit_address, and may be empty. The names are those by which Ansible reaches the
hosts. They are only hints, as a host's own name may mean loopback, or an address of a NAT gateway.
"""

from __future__ import annotations

import fcntl
import socket
import struct
import sys
from pathlib import Path

ADVICE = "Set installkit_address to an address of this host that the others can reach."
SIOCGIFADDR = 0x8915


def resolved(name: str) -> str:
    try:
        return socket.gethostbyname(name)
    except (OSError, UnicodeError):
        return ""


def source_towards(address: str) -> str:
    """Return our own address on the route to this one. Nothing is sent."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        if not address or probe.connect_ex((address, 9)):
            return ""
        return str(probe.getsockname()[0])


def is_own(address: str) -> bool:
    with socket.socket() as probe:
        try:
            probe.bind((address, 0))
        except OSError:
            return False
    return bool(address)


def is_shared(address: str) -> bool:
    return bool(address) and not address.startswith("127.")


def address_of(interface: str) -> str:
    with socket.socket() as probe:
        try:
            answer = fcntl.ioctl(probe, SIOCGIFADDR, struct.pack("256s", interface.encode()))
        except OSError:
            return ""
    return socket.inet_ntoa(answer[20:24])


def default_addresses() -> list[str]:
    """Return our addresses on the default routes, or else the only one that we have."""
    routes = [line.split() for line in Path("/proc/net/route").read_text().splitlines()[1:]]
    defaults = [name for name, *fields in routes if fields[0] == fields[6] == "00000000"]
    every = [address_of(name) for name in dict(socket.if_nameindex()).values()]
    shared = list(filter(is_shared, every))
    return [*map(address_of, defaults), *(shared if len(shared) == 1 else [])]


def checked(given: str, is_alone: bool) -> str:
    address = resolved(given)
    if not is_own(address):
        sys.exit(f"installkit_address is {given}, which no interface of this host has. {ADVICE}")
    if not is_shared(address) and address != given and not is_alone:
        sys.exit(f"installkit_address is {given}, which is {address} on this host. {ADVICE}")
    return address


def guessed(own_name: str, other_names: list[str]) -> str:
    named = resolved(own_name)
    if is_shared(named) and is_own(named):
        return named
    routed = (source_towards(resolved(name)) for name in other_names)
    found = next(filter(is_shared, routed), "") or next(filter(is_shared, default_addresses()), "")
    if not found:
        sys.exit(f"No address of {own_name} is known to lead to the other hosts. {ADVICE}")
    return found


def main() -> None:
    given, own_name, *other_names = sys.argv[1:]
    if given:
        print(checked(given, is_alone=not other_names))
    else:
        print(guessed(own_name, other_names) if other_names else "127.0.0.1")


if __name__ == "__main__":
    main()
