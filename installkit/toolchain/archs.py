"""GPU architectures, written as compute capabilities such as 9.0."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from installkit.model.versions import release

_ONE = r"(?:sm_|compute_)?([0-9]{1,2})\.?([0-9])(a?)(?:\+PTX)?"
ARCHS_PATTERN = rf"auto|{_ONE}(?:[,; ]+{_ONE})*"


def parse_archs(text: str) -> list[str]:
    """Reads the spellings of torch (`8.0;9.0a`), Horovod (`80,90`) and nvcc (`sm_90`)."""
    return ordered(f"{major}.{minor}{suffix}" for major, minor, suffix in re.findall(_ONE, text))


def plain(arch: str) -> str:
    return arch.rstrip("a")


def ordered(archs: Iterable[str]) -> list[str]:
    return sorted(set(archs), key=lambda arch: (release(plain(arch)), arch))


def covers(built: Sequence[str], gpu: str) -> bool:
    """Machine code runs on the later minors of its major, unless it is for one chip alone (9.0a)."""
    wanted = release(gpu)
    return any(
        plain(arch) == gpu or (arch == plain(arch) and release(arch)[0] == wanted[0] and release(arch) <= wanted)
        for arch in built
    )


def runs_on(built: Sequence[str], gpu: str) -> bool:
    """Whether the build has machine code for the GPU, or PTX that the driver can compile for it."""
    with_ptx = [arch for arch in built if arch == plain(arch)][-1:]
    return covers(built, gpu) or any(release(arch) <= release(gpu) for arch in with_ptx)


def choose_archs(asked: str, installed: Sequence[str], gpus: Sequence[str]) -> list[str]:
    """`auto` keeps what is installed, and adds the GPUs that it does not cover."""
    if asked != "auto":
        return parse_archs(asked)
    return ordered([*installed, *(gpu for gpu in gpus if not covers(installed, gpu))])
