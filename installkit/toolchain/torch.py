"""The choice among the builds of one torch release, named by flavour: `cpu`, `cu126` and so on."""

from __future__ import annotations

import re
from collections.abc import Sequence

from installkit.core.records import dataclass
from installkit.core.versions import release, satisfies
from installkit.toolchain.archs import base_arch
from installkit.toolchain.choice import Choice, Objection, sift
from installkit.toolchain.driver import driver_runs, oldest_driver

# Each row has the first release that it covers, the flavour on PyPI (whose file names do not say),
# and the flavours to look for on PyTorch's own index.
_FLAVOURS = (
    ((2, 15), "cu130", ("cu130", "cu132")),
    ((2, 12), "cu130", ("cu126", "cu129", "cu130", "cu132")),
    ((2, 11), "cu130", ("cu126", "cu128", "cu129", "cu130")),
    ((2, 9), "cu128", ("cu126", "cu128", "cu129", "cu130")),
    ((2, 8), "cu128", ("cu126", "cu128", "cu129")),
    ((2, 7), "cu126", ("cu118", "cu126", "cu128")),
    ((2, 6), "cu124", ("cu118", "cu124", "cu126")),
    ((2, 5), "cu124", ("cu118", "cu121", "cu124")),
    ((2, 4), "cu121", ("cu118", "cu121", "cu124")),
    ((2, 1), "cu121", ("cu118", "cu121")),
    ((2, 0), "cu117", ("cu117", "cu118")),
    ((1, 13), "cu117", ("cu116", "cu117")),
    ((1, 12), "cu102", ("cu102", "cu113", "cu116")),
    ((1, 11), "cu102", ("cu102", "cu113", "cu115")),
    ((0,), "cu102", ("cu102", "cu110", "cu111", "cu113")),
)
NEWEST_KNOWN_TORCH = (2, 14)
_SERIES = (
    *(f"1.{minor}" for minor in range(5, 14)),
    *(f"2.{minor}" for minor in range(NEWEST_KNOWN_TORCH[1] + 1)),
)
# The newest major architecture that a CUDA before each of these versions has code for.
_NEWEST_ARCH = (((11,), 7), ((11, 8), 8), ((12, 8), 9))


def flavours(version: str) -> tuple[str, tuple[str, ...]]:
    """Return PyPI's flavour of this release, and those of PyTorch's index."""
    number = release(version)
    return next((pypi, ("cpu", *own)) for since, pypi, own in _FLAVOURS if number >= since)


def cuda_of(flavour: str) -> str:
    found = re.fullmatch(r"cu([0-9]+)([0-9])", flavour)
    return f"{found[1]}.{found[2]}" if found else ""


def flavour_of(cuda: str) -> str:
    return "cu{}{}".format(*release(cuda)[:2]) if cuda else "cpu"


def has_cuda_major(version: str, cuda: str) -> bool:
    """Whether PyPI's build of this release is for the same major version of CUDA."""
    return release(cuda_of(flavours(version)[0]))[:1] == release(cuda)[:1]


def newest_with_cuda(cuda: str) -> str:
    """Return the newest release series of which every index has a build for this CUDA's major."""
    return next((series for series in reversed(_SERIES) if has_cuda_major(series, cuda)), "")


def alternatives_to(version: str, limits: str) -> list[str]:
    """Return the release series to try when this version will not do: older ones first."""
    allowed = [series for series in _SERIES if satisfies(series, limits)]
    older = [series for series in allowed if release(series) <= release(version)[:2]]
    return [*reversed(older), *allowed[len(older) :]]


def _has_code_for(version: str, cuda: str, arch: str) -> bool:
    torch, toolkit, gpu = release(version)[:2], release(cuda), release(arch)
    if any(toolkit < before and gpu[0] > major for before, major in _NEWEST_ARCH):
        return False
    if toolkit >= (12, 8):
        has_volta = toolkit < (13,) and (2, 8) <= torch <= (2, 10)
        return gpu >= ((7, 0) if has_volta else (7, 5))
    return gpu >= (5,) or toolkit < (12,)


@dataclass(frozen=True)
class TorchNeeds:
    version: str
    cuda: bool
    driver: str = ""
    archs: Sequence[str] = ()
    toolkits: Sequence[str] = ()  # the versions on the host
    preferred: str = ""  # a CUDA release

    def object_to(self, flavour: str) -> Objection | None:
        cuda = cuda_of(flavour)
        if flavour.startswith("rocm"):
            return Objection("torch-rocm", "it is for ROCm")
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
            if not _has_code_for(self.version, cuda, arch):
                reason = f"it has no code for architecture {arch}"
                return Objection("torch-unknown-cuda-arch", reason)
        return None


def choose_flavour(offered: Sequence[str], needs: TorchNeeds) -> Choice[str]:
    """Return the suitable flavours in order of preference, and the rejected ones.

    Prefer the stated CUDA, then a major that the host has a toolkit for, then the default, and
    then the newest.
    """
    preferred = release(needs.preferred) if needs.preferred else ()

    def rank(flavour: str) -> tuple[object, ...]:
        cuda = release(cuda_of(flavour))
        if not needs.cuda:
            return bool(cuda), flavour != flavours(needs.version)[0]
        has_toolkit = any(release(toolkit)[:1] == cuda[:1] for toolkit in needs.toolkits)
        is_default = flavour == flavours(needs.version)[0]
        is_rare = flavour == "cu129"  # not every release has one
        return cuda[:2] != preferred, not has_toolkit, not is_default, is_rare, -cuda[0], -cuda[1]

    choice = sift(dict.fromkeys(offered), needs.object_to)
    return Choice(sorted(choice.suitable, key=rank), choice.rejected)
