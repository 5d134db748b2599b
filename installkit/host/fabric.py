"""The host's fast network adapters."""

from __future__ import annotations

import os

from installkit.core.records import dataclass
from installkit.host.search import Search, glob, text_of

INFINIBAND, EFA = "InfiniBand", "EFA"


@dataclass(frozen=True)
class Adapter:
    name: str
    fabric: str
    is_up: bool


def find_adapters(search: Search) -> list[Adapter]:
    """The kernel lists AWS's EFA among InfiniBand's adapters, but NCCL reaches it another way."""
    adapters = []
    for folder in search.matching("sys/class/infiniband/*"):
        driver = os.path.basename(os.path.realpath(folder / "device/driver"))
        is_up = any("ACTIVE" in text_of(state) for state in glob(folder, "ports/*/state"))
        adapters.append(Adapter(folder.name, EFA if driver == "efa" else INFINIBAND, is_up))
    return adapters
