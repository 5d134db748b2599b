"""The command of each proof, and how its result is judged."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import field, replace
from pathlib import Path

from installkit.core import digest
from installkit.core.process.run import Argv, Outcome
from installkit.core.records import dataclass
from installkit.core.report import ProofResult
from installkit.environment.interpreter import Target
from installkit.proofs.launching import script
from installkit.proofs.subject import Subject
from installkit.recipe.scope import Scope
from installkit.recipe.steps import ImportProof, Job, Proof, RunProof, ScriptProof

_DEFAULT_SECONDS = "300"


@dataclass(frozen=True)
class Command:
    """One proof, ready to run."""

    name: str
    argv: Argv = ()
    ranks: int = 0  # how many processes must report; none for a `run` proof
    env: Mapping[str, str] = field(default_factory=dict)
    on_gpu: bool = False
    timeout: float | None = None
    alone: Command | None = None  # the same with one rank, if that proves something
    with_ranks: Callable[[int], Command] | None = None  # for one that takes every free GPU
    job: Job | None = None  # the launcher that starts it across hosts

    @property
    def isolated(self) -> bool:
        """Whether it runs in an empty folder, where no source tree can shadow the install."""
        return self.ranks > 0

    def key(self) -> str:
        """Return what a pass is remembered under. A script counts by content, not by path."""
        scripts = [word for word in self.argv if isinstance(word, Path) and word.suffix == ".py"]
        words = [word for word in self.argv if isinstance(word, str)]
        words += [f"{name}={value}" for name, value in self.env.items()]
        return digest.of_data([self.name, words, list(map(digest.of_file, scripts))])


def commands_for(
    proofs: Sequence[Proof], subject: Subject, *, across_hosts: bool = False
) -> list[Command]:
    """Return a command for each proof whose conditions hold, of one host's or of the others."""
    mpi, scope = subject.mpi, subject.scope
    if mpi:
        scope = scope.with_values({"proof.mpi": mpi.kind, "proof.mpi_library": mpi.library})
    wanted = [proof for proof in proofs if _is_across_hosts(proof, scope) == across_hosts]
    return [_command(proof, subject, scope) for proof in wanted if scope.holds(proof.when)]


def _is_across_hosts(proof: Proof, scope: Scope) -> bool:
    return isinstance(proof, ScriptProof) and scope.switch(proof.hosts) == "yes"


def _command(proof: Proof, subject: Subject, scope: Scope) -> Command:
    timeout = proof.timeout or (_DEFAULT_SECONDS if subject.package else subject.timeout)
    on_gpu = scope.switch(proof.gpu) == "yes"
    command = Command(proof.name, on_gpu=on_gpu, timeout=scope.seconds(timeout))
    if isinstance(proof, RunProof):
        return replace(command, argv=[scope.expand(word) for word in proof.argv])
    if isinstance(proof, ImportProof):
        python = subject.snapshot.target.python
        argv: Argv = [python, script("module_loads"), scope.expand(proof.module)]
        return replace(command, argv=argv, ranks=1)
    assert isinstance(proof, ScriptProof)
    ranks, device = scope.expand(proof.ranks), scope.expand(proof.device)
    launcher = [*_launcher(proof, subject, scope), script("rank")]
    if _is_across_hosts(proof, scope):
        launcher = []  # it runs inside a rank that has been started
    may_be_alone = ranks != "1" and scope.switch(proof.alone) == "yes"

    def with_ranks(count: int) -> Command:
        return _command(replace(proof, ranks=str(count)), subject, scope)

    return replace(
        command,
        argv=[*launcher, proof.script, *map(scope.expand, proof.args)],
        ranks=int(ranks),
        env={"PROOF_DEVICE": device, "PROOF_RANKS": ranks, **scope.settings(proof.env)},
        on_gpu=on_gpu or device == "cuda",
        alone=with_ranks(1) if may_be_alone else None,
        with_ranks=with_ranks if scope.switch(proof.every_gpu) == "yes" else None,
        job=proof.job,
    )


def _launcher(proof: ScriptProof, subject: Subject, scope: Scope) -> Argv:
    """Return the words that come before the script."""
    python, ranks = subject.snapshot.target.python, scope.expand(proof.ranks)
    words = [scope.expand(word) for word in proof.launcher]
    if proof.launcher_script:
        return [python, proof.launcher_script, *words]
    if words == ["mpi"]:
        if subject.mpi:
            return [*subject.mpi.command(ranks, subject.snapshot.env), python]
        return ["mpirun", "-n", ranks, python]
    if words == ["local"] or (not words and ranks != "1"):
        return [python, script("local_launcher"), ranks]
    return words or [python]


def judge(command: Command, outcome: Outcome, folder: Path, target: Target) -> ProofResult:
    """Return the result of a proof that has run.

    A launcher can exit 0 with a rank dead, so each rank must have left a report.
    """
    if not command.isolated:
        if outcome.ok:
            return ProofResult(command.name, "ok")
        program = os.path.basename(command.argv[0])
        return ProofResult(command.name, "failed", f"`{program}` {outcome.ending}")
    if reason := _failure(command, outcome, folder, target):
        return ProofResult(command.name, "failed", reason)
    if reason := _line_in(folder.glob("deferred.txt")):
        return ProofResult(command.name, "deferred", reason)
    return ProofResult(command.name, "ok", _line_in(folder.glob("summary.txt")))


def _failure(command: Command, outcome: Outcome, folder: Path, target: Target) -> str | None:
    if stated := _line_in(folder.glob("failure-*.txt")):
        return stated
    if not outcome.ok:
        return f"it {outcome.ending}"
    reports = [json.loads(path.read_bytes()) for path in folder.glob("rank-*.json")]
    if len(reports) < command.ranks:
        return f"{command.ranks - len(reports)} of {command.ranks} ranks did not finish"
    if len(reports) > command.ranks:
        return f"the launcher started {len(reports)} ranks, not {command.ranks}"
    sites = [Path(target.scheme[name]).resolve() for name in ("purelib", "platlib")]
    for report in reports:
        for file in [report["module"]] if "module" in report else report["modules"]:
            if not any(map(Path(file).resolve().is_relative_to, sites)):
                return f"{file} shadows the install; check PYTHONPATH and ~/.local"
    return None


def _line_in(paths: Iterable[Path]) -> str | None:
    """Return the text of the first of these files, as one line."""
    texts = (path.read_text("utf-8", errors="replace") for path in sorted(paths))
    return " ".join(next(texts, "").split()) or None
