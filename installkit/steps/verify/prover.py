"""Run a step's proofs, defer those that this host cannot run, and remember those that passed."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from installkit.diagnose.failures import diagnose_failure
from installkit.host.mpi import Mpi
from installkit.model import digest
from installkit.model.errors import StepError
from installkit.model.findings import Finding
from installkit.model.report import ProofResult
from installkit.process.parallel import run_parallel
from installkit.process.run import Outcome
from installkit.recipe.shapes import yes_or_no
from installkit.recipe.spec import ProofSpec
from installkit.steps.base import Step
from installkit.steps.verify import deepspeed, general, horovod
from installkit.steps.verify.launching import launch_env, without_source_trees
from installkit.steps.verify.proof import Disproved, Proof, Subject
from installkit.target import activation, integrity
from installkit.target.receipts import Receipt
from installkit.toolchain.archs import parse_archs, runs_on
from installkit.toolchain.cpu import LEVELS

if TYPE_CHECKING:
    from installkit.steps.build_identity import Identity

KINDS: dict[str, Callable[[ProofSpec, Subject], list[Proof]]] = {
    "run": general.command,
    "import": general.module_loads,
    "check-build": horovod.check_build,
    "allreduce": horovod.allreduce,
    "ops": deepspeed.ops,
    "zero": deepspeed.zero,
    "mpi-sum": general.mpi_sum,
}
_SECONDS = "300"
_NO_P2P = "NCCL_P2P_DISABLE"


def raise_failures(findings: Sequence[Finding], kind: type[StepError]) -> None:
    if findings:
        raise kind(findings[0].summary, findings)


class Prover:
    """`subject` identifies the install, so that a passed proof is not run again; a `run` step has none."""

    def __init__(
        self,
        step: Step,
        *,
        env: Mapping[str, str] | None = None,
        identity: Identity | None = None,
        subject: object = None,
        receipt: Receipt | None = None,
        facts: Mapping[str, str] | None = None,
        mpi: Mpi | None = None,
    ) -> None:
        self._step, self._context = step, step.context
        self._env, self._identity, self._install = dict(env or {}), identity, subject
        if identity:
            self._env |= activation.host_env(step.context.target).get(os.uname().nodename, {})
        self._quiet = False
        self._receipt = receipt
        scope = identity or step.context
        self._subject = Subject(step.context.target, scope.expand, mpi, facts or {})
        self.proofs: list[tuple[Proof, float | None]] = []
        for spec in (spec for spec in step.spec.verify if scope.holds(spec.when)):
            seconds = scope.expand(spec.timeout or (_SECONDS if identity else step.spec.timeout))
            for proof in KINDS[spec.kind](spec, self._subject):
                on_gpu = proof.on_gpu or yes_or_no(scope.expand(spec.gpu)) == "yes"
                self.proofs.append(
                    (replace(proof, on_gpu=on_gpu), float(seconds) if seconds else None)
                )

    def _key(self, proof: Proof) -> str:
        """installkit's own scripts count by their content, so that a stricter proof is run again."""
        scripts = [word for word in proof.argv if isinstance(word, Path) and word.suffix == ".py"]
        words = [word for word in proof.argv if isinstance(word, str)]
        return digest.of_data([proof.name, words, list(map(digest.of_file, scripts))])

    def _record(self) -> dict[str, Any]:
        if not self._identity or not self._install:
            return {"passed": {}}
        record = self._context.history.proofs(self._identity.package, self._context.host.class_id)
        install = digest.of_data(self._install)
        if record.get("install") == install and record.get("times") == integrity.times_of(
            record.get("watched", ())
        ):
            return record
        return {"install": install, "passed": {}}

    def _watch(self, record: dict[str, Any]) -> None:
        """A passed proof stops counting when a dependency's files change."""
        installed, names = (
            self._context.installed,
            self._receipt.dependencies if self._receipt else (),
        )
        found = [installed[name][0] for name in names if name in installed]
        record["watched"] = integrity.watched_paths(self._context.target, found)
        record["times"] = integrity.times_of(record["watched"])

    def _obstacle(self, proof: Proof) -> str | None:
        host, facts = self._context.host, self._subject.facts
        if (level := int(facts.get("cpu.level", 0))) > host.cpu.level:
            return f"it was built for {LEVELS[level - 1]}, which this CPU cannot run"
        if proof.on_gpu and not host.gpus.present:
            return "there is no GPU here; an apply on a GPU host will run it"
        built = parse_archs(facts.get("cuda.archs", ""))
        if proof.on_gpu and built and not all(runs_on(built, gpu) for gpu in host.gpus.archs):
            return f"it was built for {', '.join(built)}, not for this host's GPU"
        return None

    def foresee(self) -> None:
        """For a plan: what is proven, and what is not yet."""
        passed = self._record()["passed"]
        self._step.result.proofs = [
            ProofResult(proof.name, "ok", passed[self._key(proof)])
            if self._key(proof) in passed
            else ProofResult(
                proof.name, "deferred", self._obstacle(proof) or "an apply will run it"
            )
            for proof, _ in self.proofs
        ]

    def run(
        self, *, skip_proven: bool = False, quietly: bool = False, again: bool = False
    ) -> list[Finding]:
        """Sets the step's proof results, and returns the findings of those that failed."""
        self._quiet = quietly
        record = self._record()
        known = record["passed"] if skip_proven else {}
        results: dict[int, tuple[ProofResult, list[Finding]]] = {}
        for number, (proof, _) in enumerate(self.proofs):
            if self._key(proof) in known:
                results[number] = ProofResult(proof.name, "ok", known[self._key(proof)]), []
            elif obstacle := self._obstacle(proof):
                results[number] = ProofResult(proof.name, "deferred", obstacle), []
        due = [number for number in range(len(self.proofs)) if number not in results]
        if due and not quietly:
            self._step.say(f"proving: {', '.join(self.proofs[number][0].name for number in due)}")
        # A recipe's own commands may depend on each other, so only ours run side by side.
        ours = [number for number in due if self.proofs[number][0].isolated]
        results.update(
            zip(ours, run_parallel([partial(self._prove, *self.proofs[number]) for number in ours]))
        )
        results.update(
            (number, self._prove(*self.proofs[number])) for number in due if number not in ours
        )
        ordered = [results[number] for number in range(len(self.proofs))]
        self._step.result.proofs = [result for result, _ in ordered]
        if due and self._identity and self._install:
            for (proof, _), (result, _) in zip(self.proofs, ordered):
                record["passed"].pop(self._key(proof), None)
                record["passed"].update(
                    {self._key(proof): result.reason} if result.status == "ok" else {}
                )
            self._watch(record)
            self._context.history.save_proofs(
                self._identity.package, self._context.host.class_id, record
            )
        if not quietly and not again:
            self.announce(
                [
                    result
                    for number, (result, _) in enumerate(ordered)
                    if number in due or result.status != "ok"
                ]
            )
        return [finding for _, findings in ordered for finding in findings]

    def announce(self, results: Sequence[ProofResult] | None = None) -> None:
        for result in self._step.result.proofs if results is None else results:
            message = f"{result.name}: {result.reason}" if result.reason else result.name
            self._context.emit(f"proof-{result.status}", self._step.spec.name, message)

    def _prove(self, proof: Proof, seconds: float | None) -> tuple[ProofResult, list[Finding]]:
        outcome, folder = self._launch(proof, seconds)
        if outcome.status is None and proof.uses_nccl and _NO_P2P not in self._env:
            outcome, folder = self._without_peer_to_peer(proof, seconds) or (outcome, folder)
        try:
            if outcome.ok:
                return ProofResult(proof.name, "ok", proof.judge(outcome, folder)), []
            reason = (
                f"`{os.path.basename(proof.argv[0])}` {outcome.ending}"
                if not proof.isolated
                else f"it {outcome.ending}"
            )
        except Disproved as error:
            reason = str(error)
        summary = f"The proof '{proof.name}' failed: {reason}"
        findings = (
            [Finding("proof-failed", "error", summary)]
            if self._quiet
            else diagnose_failure(summary, outcome, "proof-failed")
        )
        return ProofResult(proof.name, "failed", reason), findings

    def _without_peer_to_peer(
        self, proof: Proof, seconds: float | None
    ) -> tuple[Outcome, Path] | None:
        """ACS or an IOMMU makes GPU-to-GPU copies hang without a word."""
        context = self._context
        self._step.announce(f"{proof.name} hung; trying again with {_NO_P2P}=1")
        outcome, folder = self._launch(
            replace(proof, env={**(proof.env or {}), _NO_P2P: "1"}), seconds
        )
        if not outcome.ok:
            return None
        recorded = context.options.command == "apply" and context.target.writable
        if recorded:
            activation.save_host_env(context.target, {_NO_P2P: "1"})
        how = (
            "It is recorded for this host: `installkit env`, `exec` and conda activation set it."
            if recorded
            else "Set it for your jobs."
        )
        context.note(
            Finding(
                "nccl-p2p-hang",
                "warning",
                f"NCCL hangs on this host unless {_NO_P2P}=1",
                (),
                f"{how} Traffic between GPUs then goes through host memory, which is much slower. "
                "The cure is for an administrator to turn off PCIe ACS or the IOMMU.",
                ["sudo lspci -vvv | grep ACSCtl"],
            )
        )
        return outcome, folder

    def _command_env(self) -> dict[str, str]:
        env = {**self._context.env, **self._env}
        if not self._identity:
            return env
        modules = (
            integrity.own_modules(self._receipt) if self._receipt else [self._identity.package]
        )
        return without_source_trees(env, self._context.target, modules)

    def _launch(self, proof: Proof, seconds: float | None) -> tuple[Outcome, Path]:
        context = self._context
        if not proof.isolated:
            return self._step.log.run(proof.argv, env=self._command_env(), timeout=seconds), Path()
        folder = context.scratch / f"proof-{os.urandom(3).hex()}"
        folder.mkdir()
        env = {**launch_env(context, self._subject.mpi, folder), **(proof.env or {}), **self._env}
        return self._step.log.run(
            proof.argv, env=env, cwd=folder, timeout=seconds, live=False
        ), folder
