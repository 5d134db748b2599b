"""One proof, ready to run."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from installkit.host.mpi import Mpi
from installkit.process.run import Argv, Outcome
from installkit.target.interpreter import Target


class Disproved(Exception):
    """The command ended well, and its result is wrong."""


@dataclass(frozen=True)
class Proof:
    name: str
    argv: Argv
    judge: Callable[
        [Outcome, Path], str | None
    ]  # given the folder that it ran in; returns what was shown
    on_gpu: bool = False
    uses_nccl: bool = False
    isolated: bool = True  # in an empty folder, where no source tree can shadow the install
    env: Mapping[str, str] | None = None


@dataclass(frozen=True)
class Subject:
    """What a proof is about."""

    target: Target
    expand: Callable[[str], str]
    mpi: Mpi | None
    facts: Mapping[str, str]


def ranks_report(
    target: Target, count: int, also: Callable[[Sequence[Mapping[str, str]]], None] = lambda _: None
) -> Callable[[Outcome, Path], str | None]:
    """Launchers can exit 0 with a rank dead, so each rank must leave word that it finished, with the module it used."""

    def judge(_: Outcome, folder: Path) -> str | None:
        paths = [folder / f"rank-{rank}.json" for rank in range(count)]
        if silent := [str(rank) for rank, path in enumerate(paths) if not path.exists()]:
            raise Disproved(f"rank {' and '.join(silent)} did not finish")
        reports = [json.loads(path.read_bytes()) for path in paths]
        sites = tuple(
            os.path.join(os.path.realpath(target.scheme[name]), "")
            for name in ("purelib", "platlib")
        )
        for report in reports:
            if not os.path.realpath(report["module"]).startswith(sites):
                raise Disproved(
                    f"{report['module']} shadows the install; check PYTHONPATH and ~/.local"
                )
        also(reports)
        summary: str | None = reports[0]["summary"]
        return summary

    return judge
