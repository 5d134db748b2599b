"""Proofs for any package."""

from __future__ import annotations

from installkit.recipe.spec import ProofSpec
from installkit.steps.verify.launching import script
from installkit.steps.verify.proof import Proof, Subject, ranks_report


def command(spec: ProofSpec, subject: Subject) -> list[Proof]:
    return [Proof(spec.name, [subject.expand(word) for word in spec.options], lambda *_: None, isolated=False)]


def module_loads(spec: ProofSpec, subject: Subject) -> list[Proof]:
    argv = [str(subject.target.python), str(script("module_loads")), subject.expand(spec.options)]
    return [Proof(spec.name, argv, ranks_report(subject.target, 1))]
