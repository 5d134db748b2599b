"""Start proofs, and explain those that fail."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from installkit.diagnose.failures import diagnose_failure
from installkit.diagnose.findings import error, warning
from installkit.model.actions import Shell
from installkit.model.findings import Finding
from installkit.model.records import dataclass
from installkit.model.report import ProofResult
from installkit.process.parallel import run_parallel
from installkit.process.reporter import Reporter
from installkit.process.run import Outcome
from installkit.proving.commands import Command, judge
from installkit.proving.launching import launch_env, without_source_trees
from installkit.proving.subject import Subject
from installkit.target import activation, integrity

_NO_P2P = "NCCL_P2P_DISABLE"
Judged = tuple[ProofResult, list[Finding]]


@dataclass(frozen=True)
class Runner:
    subject: Subject
    reporter: Reporter
    scratch: Callable[[], Path]
    quiet: bool
    saves_host_env: bool

    def run(self, commands: Mapping[int, Command]) -> dict[int, Judged]:
        """A recipe's `run` proofs may depend on each other, so only the rest run side by side."""
        isolated = [number for number, command in commands.items() if command.isolated]
        root = self.scratch() if isolated else Path()
        jobs = [partial(self._prove, commands[number], root) for number in isolated]
        judged = dict(zip(isolated, run_parallel(jobs)))
        for number, command in commands.items():
            if not command.isolated:
                judged[number] = self._prove(command, root)
        return judged

    def _prove(self, command: Command, root: Path) -> Judged:
        target = self.subject.snapshot.target
        env = dict(self.subject.env)
        if self.subject.package:
            env |= activation.host_env(target).get(os.uname().nodename, {})
        env |= command.env
        outcome, folder = self._start(command, env, root)
        may_use_nccl = command.on_gpu and command.ranks > 1
        if outcome.status is None and may_use_nccl and _NO_P2P not in env:
            # ACS or an IOMMU makes GPU-to-GPU copies hang, with no message.
            self.reporter.notice(f"{command.name} hung; trying again with {_NO_P2P}=1")
            retried, retry_folder = self._start(command, {**env, _NO_P2P: "1"}, root)
            if retried.ok:
                outcome, folder = retried, retry_folder
                self._report_hang()
        result = judge(command, outcome, folder, target)
        if result.status == "ok":
            return result, []
        summary = f"The proof '{command.name}' failed: {result.reason}"
        if self.quiet:
            return result, [error("proof-failed", summary)]
        return result, diagnose_failure(summary, outcome, "proof-failed")

    def _start(self, command: Command, env: Mapping[str, str], root: Path) -> tuple[Outcome, Path]:
        subject, snapshot = self.subject, self.subject.snapshot
        run = partial(self.reporter.log.run, command.argv, timeout=command.timeout)
        if not command.isolated:
            env = {**snapshot.env, **env}
            if subject.package:
                env = without_source_trees(env, snapshot.target, self._modules())
            return run(env=env), root
        folder = root / f"proof-{os.urandom(3).hex()}"
        folder.mkdir()
        env = {**launch_env(snapshot, subject.mpi, folder, subject.variable_files), **env}
        env["INSTALLKIT_PROVEN_MODULES"] = ",".join(self._modules())
        return run(env=env, cwd=folder, live=False), folder

    def _modules(self) -> Sequence[str]:
        if self.subject.receipt:
            return integrity.own_modules(self.subject.receipt)
        return [self.subject.package.replace("-", "_")]

    def _report_hang(self) -> None:
        target = self.subject.snapshot.target
        advice = "Set it for your jobs."
        if self.saves_host_env and target.writable:
            activation.save_host_env(target, {_NO_P2P: "1"})
            advice = (
                "It is recorded for this host: "
                "`installkit env`, `exec` and conda activation set it."
            )
        remedy = (
            f"{advice} Traffic between GPUs then goes through host memory, which is much slower. "
            "The cure is for an administrator to turn off PCIe ACS or the IOMMU."
        )
        summary = f"NCCL hangs on this host unless {_NO_P2P}=1"
        actions = [Shell("sudo lspci -vvv | grep ACSCtl")]
        self.reporter.note(warning("nccl-p2p-hang", summary, remedy=remedy, actions=actions))
