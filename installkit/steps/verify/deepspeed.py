"""DeepSpeed's proofs."""

from __future__ import annotations

import os
from pathlib import Path

from installkit.recipe.spec import ProofSpec
from installkit.steps.verify.launching import script
from installkit.steps.verify.proof import Proof, Subject, ranks_report


def _env(subject: Subject) -> dict[str, str]:
    """Ops built for CUDA only count under that accelerator, which a host with no GPU would not select."""
    return {"DS_ACCELERATOR": "cuda"} if "cuda.archs" in subject.facts else {}


def ops(spec: ProofSpec, subject: Subject) -> list[Proof]:
    device = subject.expand(spec.options.get("device", "cpu"))
    argv: list[str | Path] = [
        subject.target.python,
        script("deepspeed_ops"),
        device,
        subject.facts.get("ops", ""),
    ]
    env = {} if device == "cuda" else _env(subject)
    return [
        Proof(spec.name, argv, ranks_report(subject.target, 1), on_gpu=device == "cuda", env=env)
    ]


def zero(spec: ProofSpec, subject: Subject) -> list[Proof]:
    device = subject.expand(spec.options.get("device", "cpu"))
    launcher: list[str | Path] = [
        subject.target.scripts / "deepspeed",
        "--hostfile",
        "none",
        "--num_gpus",
        "2",
    ]
    # The launcher would hand out GPUs 0 and 1, which on a shared server may be someone else's.
    env = {
        "PROOF_VISIBLE_DEVICES": os.environ.get("CUDA_VISIBLE_DEVICES", "all"),
        "LOCAL_SIZE": "2",
    }
    argv = [*launcher, "--no_local_rank", script("deepspeed_ranks"), device]
    on_gpu = device == "cuda"
    return [
        Proof(
            spec.name,
            argv,
            ranks_report(subject.target, 2),
            on_gpu=on_gpu,
            uses_nccl=on_gpu,
            env=env,
        )
    ]
