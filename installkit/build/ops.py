"""Which DeepSpeed ops are wanted, and which a source has."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from installkit.host.search import glob, text_of

PROBE = Path(__file__).with_name("ops_probe.py")


@dataclass(frozen=True)
class WantedOps:
    required: tuple[str, ...]  # refused when they cannot be built
    optional: tuple[str, ...]  # built where they can be
    everything: bool = False

    def __str__(self) -> str:
        return "all" if self.everything else ",".join(sorted({*self.required, *self.optional}))


def wanted_ops(
    asked: str, default: Sequence[str], always: Sequence[str], installed: str
) -> WantedOps:
    """`auto` keeps the ops that are installed, so that a plain apply never takes one away."""
    names, kept = re.findall(r"\w+", asked.lower()), re.findall(r"\w+", installed)
    named = [name for name in names if name not in ("auto", "all")]
    automatic = "auto" in names
    required = (*named, *(default if automatic or "all" in names else ()))
    return WantedOps(
        required,
        (*always, *(kept if automatic else ())),
        "all" in names or (automatic and kept == ["all"]),
    )


@dataclass(frozen=True)
class Catalogue:
    """Read without running anything, so that a misspelt op is refused before torch is even installed."""

    on_cpu: frozenset[str]  # what the CPU accelerator offers
    others: frozenset[str]
    kernels: frozenset[str]  # those whose GPU form is CUDA code

    @property
    def names(self) -> list[str]:
        return sorted(self.on_cpu | self.others)


def read_catalogue(root: Path) -> Catalogue:
    def names(pattern: str, containing: str = "") -> frozenset[str]:
        texts = [text for text in map(text_of, glob(root, pattern)) if containing in text]
        found = {
            name for text in texts for name in re.findall(r"""(?m)^\s+NAME = ["'](\w+)["']""", text)
        }
        return frozenset(found - {"deepspeed_not_implemented"})

    return Catalogue(
        names("op_builder/cpu/*.py"),
        names("op_builder/*.py"),
        names("op_builder/*.py", "(CUDAOpBuilder)"),
    )
