"""Horovod's proofs."""

from __future__ import annotations

from pathlib import Path

from installkit.diagnose.check_build import parse_check_build
from installkit.process.run import Outcome
from installkit.recipe.spec import ProofSpec
from installkit.steps.verify.launching import script
from installkit.steps.verify.proof import Disproved, Proof, Subject, ranks_report

_SECTIONS = {"gloo": "controllers", "mpi": "controllers", "nccl": "tensor operations"}
# Odd, so that a kernel's last block is a partial one. As an argument they are part of what a pass
# is remembered for, so an install that passed with other sizes is proven again.
_SIZES = "1,4913,8193,100001"


def _frameworks(subject: Subject) -> list[str]:
    return list(filter(None, subject.facts.get("frameworks", "").split(",")))


def _horovodrun(subject: Subject, *arguments: str | Path) -> list[str | Path]:
    preload = (
        "torch" if _frameworks(subject) in ([], ["pytorch"]) else ""
    )  # the others start threads, so cannot fork
    return [
        subject.target.python,
        script("launch"),
        preload,
        subject.target.scripts / "horovodrun",
        *arguments,
    ]


def check_build(spec: ProofSpec, subject: Subject) -> list[Proof]:
    wanted = dict.fromkeys(
        [
            *_frameworks(subject),
            *map(subject.expand, spec.options),
            *(["mpi"] if subject.mpi else []),
        ]
    )
    wanted.update({"nccl": None} if "nccl.version" in subject.facts else {})

    def judge(outcome: Outcome, _: Path) -> str:
        ticked = parse_check_build(outcome.output)
        if missing := [
            name for name in wanted if name not in ticked.get(_SECTIONS.get(name, "frameworks"), ())
        ]:
            raise Disproved(f"horovodrun --check-build does not tick {', '.join(missing)}")
        if not ticked.get("controllers"):
            # A framework is ticked even when its extension is missing; a controller is not.
            raise Disproved("horovodrun --check-build ticks no controller, so no extension loads")
        return ", ".join(wanted)

    return [Proof(spec.name, _horovodrun(subject, "--check-build"), judge)]


def allreduce(spec: ProofSpec, subject: Subject) -> list[Proof]:
    device, only = (
        subject.expand(spec.options.get("device", "cpu")),
        subject.expand(spec.options.get("controller", "")),
    )
    controllers = [only] if only else ["gloo", "mpi"] if subject.mpi else ["gloo"]
    launch = ("-np", "2", "-H", "localhost:2", "--disable-cache", "--start-timeout", "300")
    framework = subject.expand(spec.options.get("framework", "pytorch"))
    program = (
        (script("horovod_ranks"), device)
        if framework == "pytorch"
        else (script("horovod_others"), framework)
    )
    ranks = (subject.target.python, *program)
    return [
        Proof(
            spec.name if only else f"{spec.name}-{controller}",
            _horovodrun(subject, f"--{controller}", *launch, *ranks, controller, _SIZES),
            ranks_report(subject.target, 2),
            on_gpu=device == "cuda",
            uses_nccl=device == "cuda" and "nccl.version" in subject.facts,
        )
        for controller in controllers
    ]
