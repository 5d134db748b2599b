"""Proofs for any package."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from installkit.recipe.spec import ProofSpec
from installkit.steps.verify.launching import script
from installkit.steps.verify.proof import Disproved, Proof, Subject, ranks_report


def command(spec: ProofSpec, subject: Subject) -> list[Proof]:
    return [
        Proof(
            spec.name,
            [subject.expand(word) for word in spec.options],
            lambda *_: None,
            isolated=False,
        )
    ]


def module_loads(spec: ProofSpec, subject: Subject) -> list[Proof]:
    argv: list[str | Path] = [
        subject.target.python,
        script("module_loads"),
        subject.expand(spec.options),
    ]
    return [Proof(spec.name, argv, ranks_report(subject.target, 1))]


def mpi_sum(spec: ProofSpec, subject: Subject) -> list[Proof]:
    mpi = subject.mpi

    def same_library(reports: Sequence[Mapping[str, str]]) -> None:
        loaded = reports[0]["library"]
        if mpi and mpi.library and os.path.realpath(loaded) != os.path.realpath(mpi.library):
            raise Disproved(f"mpi4py loads {loaded}, not {mpi.library}")

    argv: list[str | Path] = [
        mpi.launcher if mpi else "mpirun",
        "-n",
        "2",
        subject.target.python,
        script("mpi_ranks"),
    ]
    return [Proof(spec.name, argv, ranks_report(subject.target, 2, same_library))]
