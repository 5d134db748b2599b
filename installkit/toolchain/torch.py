"""The choice among the builds of one torch release, named by flavour: `cpu`, `cu126` and so on."""

from __future__ import annotations

import re
from collections.abc import Sequence

from installkit.model.records import dataclass
from installkit.model.versions import release
from installkit.toolchain.archs import base_arch
from installkit.toolchain.choice import Choice, Objection, sift
from installkit.toolchain.driver import driver_runs, oldest_driver

# Each row has the first release that it covers, the flavour on PyPI (whose file names do not say),
# and the flavours on PyTorch's own index.
_FLAVOURS = (
    ((2, 12), "cu130", ("cu126", "cu130", "cu132")),
    ((2, 11), "cu130", ("cu126", "cu128", "cu130")),
    ((2, 9), "cu128", ("cu126", "cu128", "cu130")),
    ((2, 8), "cu128", ("cu126", "cu128", "cu129")),
    ((2, 7), "cu126", ("cu118", "cu126", "cu128")),
    ((2, 6), "cu124", ("cu118", "cu124", "cu126")),
    ((2, 5), "cu124", ("cu118", "cu121", "cu124")),
    ((2, 4), "cu121", ("cu118", "cu121", "cu124")),
    ((2, 1), "cu121", ("cu118", "cu121")),
    ((2, 0), "cu117", ("cu117", "cu118")),
    ((1, 13), "cu117", ("cu116", "cu117")),
    ((0,), "cu102", ("cu102", "cu110", "cu111", "cu113")),
)
NEWEST_KNOWN_TORCH = (2, 14)


def flavours(version: str) -> tuple[str, tuple[str, ...]]:
    """Return PyPI's flavour of this release, and those of PyTorch's index."""
    number = release(version)
    return next((pypi, ("cpu", *own)) for since, pypi, own in _FLAVOURS if number >= since)


def cuda_of(flavour: str) -> str:
    found = re.fullmatch(r"cu([0-9]+)([0-9])", flavour)
    return f"{found[1]}.{found[2]}" if found else ""


@dataclass(frozen=True)
class TorchNeeds:
    version: str
    cuda: bool
    driver: str = ""
    archs: Sequence[str] = ()
    toolkits: Sequence[str] = ()  # the versions on the host

    def object_to(self, flavour: str) -> Objection | None:
        cuda = cuda_of(flavour)
        if not cuda and flavour != "cpu":
            return Objection("torch-wheel-not-found", "it is for neither CUDA nor the CPU")
        if not self.cuda:
            return None
        if not cuda:
            return Objection("torch-cpu-only", "it has no CUDA")
        if not driver_runs(self.driver, cuda):
            reason = f"it needs driver {oldest_driver(cuda)}, and this is {self.driver}"
            return Objection("driver-too-old", reason)
        for arch in map(base_arch, self.archs):
            dropped = release(cuda) >= (13,) and release(arch) < (7, 5)
            if dropped or (release(cuda) < (12, 8) and release(arch) >= (10,)):
                reason = f"CUDA {cuda} has no code for architecture {arch}"
                return Objection("torch-unknown-cuda-arch", reason)
        return None


def choose_flavour(offered: Sequence[str], needs: TorchNeeds) -> Choice[str]:
    """Prefer a CUDA major that the host has a toolkit for, then the default, then the newest."""

    def rank(flavour: str) -> tuple[object, ...]:
        cuda = release(cuda_of(flavour))
        if not needs.cuda:
            return bool(cuda), flavour != flavours(needs.version)[0]
        has_toolkit = any(release(toolkit)[:1] == cuda[:1] for toolkit in needs.toolkits)
        return not has_toolkit, flavour != flavours(needs.version)[0], -cuda[0], -cuda[1]

    choice = sift(dict.fromkeys(offered), needs.object_to)
    return Choice(sorted(choice.suitable, key=rank), choice.rejected)
