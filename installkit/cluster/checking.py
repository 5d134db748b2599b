"""The checks across hosts, in their order. The first that finds a host at fault is the last."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from installkit.cluster.connections import Connections
from installkit.cluster.faults import (
    AtFault,
    Faults,
    differences,
    findings_in,
    merged,
    other_packages,
    unreached,
)
from installkit.cluster.hosts import Remote, lines_without_slots
from installkit.cluster.interfaces import device_of
from installkit.cluster.network import NCCL_VARIABLE, Network, survey
from installkit.cluster.rendezvous import Ending, Member, Start
from installkit.cluster.starters import FORWARDED, head_of, srun_starter, why_no_launcher
from installkit.cluster.together import Together
from installkit.commands.services import Output
from installkit.core.errors import StepError
from installkit.core.findings import Finding
from installkit.core.process.channel import Message
from installkit.core.records import dataclass
from installkit.core.report import HostResult, ProofResult, StepStatus
from installkit.core.wording import abbreviate, counted, size
from installkit.diagnose.findings import error, warning
from installkit.environment.choosing import StrPath
from installkit.host.fabric import EFA, INFINIBAND
from installkit.recipe.recipe import Recipe
from installkit.recipe.shipped import FOLDER

STEPS = ("reach", "compare", "proofs", "network", "launcher", "together")
_BESIDE_SOCKETS = {INFINIBAND: "sockets-beside-infiniband", EFA: "sockets-beside-efa"}


@dataclass(frozen=True)
class Cluster:
    """What `verify` was told about the hosts."""

    hostfile: StrPath | None
    slurm: bool
    ssh: str
    connections: StrPath | None
    port: int
    timeout: float
    launcher: bool


class _Skipped(Exception):
    """The step does not apply, for this reason."""


class Check:
    def __init__(
        self, hosts: Sequence[Remote], connections: Connections, output: Output, cluster: Cluster
    ) -> None:
        self._hosts, self._names = hosts, [host.name for host in hosts]
        self._connections, self._output = connections, output
        self._cluster, self._seconds = cluster, cluster.timeout
        self._network: Network  # these three come from the network step
        self._members: list[Member]
        self._together: Together
        self._facts: dict[str, Message] = {}
        self._results = {
            name: HostResult(name, "deferred", "it was not checked") for name in self._names
        }
        output.report.hosts = list(self._results.values())

    def run(self, recipe: Recipe) -> None:
        steps: Sequence[Callable[[], str]] = (
            lambda: self._reach(recipe),
            self._compare,
            self._prove_each,
            self._check_network,
            lambda: self._try_launchers(recipe),
            self._prove_together,
        )
        for name, step in zip(STEPS, steps):
            status: StepStatus = "ok"
            with self._output.turn(name):
                self._output.emit("started", name, "")
                try:
                    reason = step()
                except _Skipped as why:
                    status, reason = "skipped", str(why)
                except AtFault as found:
                    self._fail_if_lost()
                    self._fail(found.faults)
            self._output.finish(name, status, reason)

    def _fail_if_lost(self) -> None:
        self._fail({name: [self._unreached(name)] for name in self._connections.lost})

    def _fail(self, faults: Faults) -> None:
        """Record the faults and raise, if there are any.

        The other hosts are not at fault, but neither are they proven.
        """
        if not faults:
            return
        innocent = f"no fault was found before {abbreviate(list(faults))} failed"
        for name, result in self._results.items():
            result.status = "failed" if name in faults else "deferred"
            result.reason = faults[name][0].summary if name in faults else innocent
        findings = merged(faults)
        raise StepError(findings[0].summary, findings)

    def _unanswered(self, answers: Mapping[str, Message]) -> dict[str, list[Finding]]:
        faults = {}
        for name in self._names:
            if name not in answers:
                faults[name] = [self._unreached(name)]
            elif report := answers[name].get("failure"):
                unexplained = error("step-failed", report["error"]["message"])
                faults[name] = findings_in(report, "error") or [unexplained]
        return faults

    def _unreached(self, name: str) -> Finding:
        output, is_lost = self._connections.channels[name].output, name in self._connections.lost
        return unreached(output, has_spoken=name in self._facts, is_lost=is_lost)

    def _reach(self, recipe: Recipe) -> str:
        started = self._connections.answers(self._names, self._seconds)
        is_shipped = recipe.path.is_relative_to(FOLDER)
        request = {
            "recipe": str(recipe.path.relative_to(FOLDER) if is_shipped else recipe.path),
            "is_shipped": is_shipped,
            "vars": {name: recipe.vars[name] for name in recipe.declared},
            "env": {name: text for name, text in os.environ.items() if name.startswith(FORWARDED)},
        }
        self._connections.send("describe", dict.fromkeys(started, request))
        answers = self._connections.answers(list(started), self._seconds)
        self._facts = {
            name: answers[name] for name in self._names if "must_match" in answers.get(name, {})
        }
        if faults := self._unanswered(answers):
            self._fail({**faults, **differences(self._facts, "must_match")})
        return "1 host" if len(self._names) == 1 else f"{len(self._names)} hosts"

    def _compare(self) -> str:
        self._fail(differences(self._facts, "must_match"))
        self._output.note(*merged(differences(self._facts, "should_match")))
        self._output.note(*merged(other_packages(self._facts)))
        same = self._facts[self._names[0]]["must_match"]
        return ", ".join(f"{key} {value}" for key, value in same.items() if value[:1].isdigit())

    def _prove_each(self) -> str:
        progress: dict[str, str] = {}
        self._connections.send("verify", {name: {} for name in self._names})
        reports = self._connections.answers(self._names, self._seconds, progress)
        faults = self._unanswered(reports)
        for name in set(self._names) - reports.keys() - self._connections.lost:
            summary = "its own proofs hang, long after the other hosts' have ended"
            last_words = [progress[name]] if name in progress else []
            faults[name] = [error("rank-hangs", summary, last_words)]
        self._fail(faults)
        warnings = {name: findings_in(one, "warning") for name, one in reports.items()}
        self._output.note(*merged(warnings))
        proofs = self._output.results["proofs"].proofs
        for name in self._names:
            own = [proof for step in reports[name]["steps"] for proof in step["proofs"]]
            proofs += [
                ProofResult(f"{name}: {one['name']}", one["status"], one["reason"]) for one in own
            ]
            waiting = [f"{one['name']}: {one['reason']}" for one in own if one["status"] != "ok"]
            self._results[name].reason = "; ".join(waiting) or None
        return f"{sum(proof.status == 'ok' for proof in proofs)} of {len(proofs)} passed"

    def _check_network(self) -> str:
        """See which interfaces join the hosts. The ranks still choose for themselves."""
        network = self._network = survey(self._connections, self._facts, self._seconds)
        self._fail_if_lost()
        cut_off = network.cut_off()
        self._fail({name: [error("interface-dead", text)] for name, text in cut_off.items()})
        working, self._members = network.working(self._hosts), []
        on_gpu = all(facts["free_gpus"] for facts in self._facts.values())
        for host in self._hosts:
            name, interface = host.name, working[host.name]
            gpus = self._facts[name]["free_gpus"][: host.slots or None] if on_gpu else []
            address = network.address(name, interface)
            self._members.append(Member(name, device_of(interface), address, gpus))
            self._warn_of_nccl_conf(name)
        is_one_step = self._cluster.slurm and self._has_torch
        start = Start(
            self._seconds, self._cluster.port, starter=srun_starter if is_one_step else None
        )
        self._together = Together(
            self._hosts, self._members, network, self._connections, self._output, start
        )
        usable = Counter(device_of(one) for name in self._names for one in network.usable(name))
        return f"the hosts reach each other on {abbreviate(list(usable), 4)}"

    def _warn_of_nccl_conf(self, host: str) -> None:
        """Ranks on the CPU never read that file, and pass."""
        is_overridden = NCCL_VARIABLE in {
            **self._facts[host]["settings"],
            **self._facts[host]["recorded"],
        }
        why = self._network.unfit_for_nccl(host)
        if why and not is_overridden and not self._members[0].gpus:
            summary = f"{host}: {why}, so a job on GPUs would fail"
            self._output.note(warning("nccl-wrong-interface", summary))

    @property
    def _has_torch(self) -> bool:
        return bool(self._facts[self._names[0]]["must_match"]["torch"])

    def _try_launchers(self, recipe: Recipe) -> str:
        head = head_of(self._hosts).name
        self._connections.send("launchers", {head: {}})
        answer = self._connections.answers([head], self._seconds).get(head)
        if not answer or "failure" in answer:
            raise AtFault({head: self._unanswered({head: answer} if answer else {})[head]})
        launchers = answer["launchers"]
        reason = self._why_not_tried(launchers)
        self._together.expect(launchers, are_tried=not reason)
        if reason:
            raise _Skipped(reason)
        self._warn_of_hostfile()
        self._together.open_receptions()
        for launcher in launchers:
            name = launcher["name"]
            summaries = self._together.launch(launcher, recipe, self._has_torch).result["summaries"]
            if name in summaries:
                self._add_proof("launcher", ProofResult(name, "ok", summaries[name] or None))
            else:
                reason = "its ranks start, but to train they need a free GPU on each host"
                self._add_proof("launcher", ProofResult(name, "deferred", reason))
        return f"from {head}"

    def _why_not_tried(self, launchers: Sequence[Message]) -> str:
        if self._cluster.slurm:
            return "srun starts the ranks"
        if not launchers:
            return "the recipe has none"
        if not self._cluster.launcher:
            return "--no-launcher was given"
        return why_no_launcher(self._hosts, self._facts)

    def _warn_of_hostfile(self) -> None:
        hostfile = None if self._cluster.connections else self._cluster.hostfile
        if hostfile and (lines := lines_without_slots(Path(hostfile))):
            summary = "A launcher would refuse this hostfile, so it is given a rewritten one"
            self._output.note(warning("hostfile-not-for-launchers", summary, lines[:3]))

    def _add_proof(self, step: str, proof: ProofResult) -> None:
        self._output.results[step].proofs.append(proof)
        self._output.emit(
            f"proof-{proof.status}", step, f"{proof.name}: {proof.reason or 'passed'}"
        )

    def _prove_together(self) -> str:
        if not self._has_torch:
            self._add_proof("together", ProofResult("collectives", "deferred", "they need torch"))
            reason = "no ranks were started"
        else:
            if self._cluster.slurm:
                self._together.open_receptions()
            ending = self._together.prove()
            for name, text in ending.result["summaries"].items():
                self._add_proof("together", ProofResult(name, "ok", text or None))
            reason = self._describe(ending)
        if self._facts[self._names[0]]["gpus"] and not self._members[0].gpus:
            busy = abbreviate([name for name in self._names if not self._facts[name]["free_gpus"]])
            self._add_proof(
                "together", ProofResult("nccl", "deferred", f"no GPU is free on {busy}")
            )
        proofs = [one for step in STEPS[-2:] for one in self._output.results[step].proofs]
        waiting = [f"{proof.name}: {proof.reason}" for proof in proofs if proof.status != "ok"]
        for result in self._results.values():
            result.reason = "; ".join(filter(None, [result.reason, *waiting])) or None
            result.status = "deferred" if result.reason else "ok"
        return reason

    def _describe(self, ending: Ending) -> str:
        transport, ranks = ending.result["transport"], sum(one.ranks for one in self._members)
        bandwidth = f"{size(int(ending.result['bandwidth']))}/s"
        self._output.report.facts |= {"transport": [transport], "bus bandwidth": [bandwidth]}
        interfaces = self._note_choices(ending.choices)
        for fabric, cause in _BESIDE_SOCKETS.items():
            fast = [name for name in self._names if fabric in self._facts[name]["fabrics"]]
            if len(fast) > 1 and transport == "NCCL over Socket":
                summary = f"NCCL uses sockets, although {abbreviate(fast)} have {fabric}"
                self._output.note(warning(cause, summary))
        gpus = {gpu for facts in self._facts.values() for gpu in facts["gpus"]}
        used = {gpu for member in self._members for gpu in member.gpus}
        where = f"{len(used)} of {len(gpus)} GPUs" if used else "the CPU"
        network = f"{transport}, on {abbreviate(interfaces)}" if interfaces else transport
        return f"{counted(ranks, 'rank')} on {where}; {network}; bus bandwidth {bandwidth}"

    def _note_choices(self, choices: Mapping[str, Message]) -> list[str]:
        """Report the interface that each host's ranks took, and return the distinct ones."""
        chosen: list[str] = []
        lines = []
        for name in self._names:
            addresses = choices[name]["addresses"]
            own = {
                one: device_of(self._network.interface_with(name, one)) or one for one in addresses
            }
            named = ", ".join(f"{interface} ({address})" for address, interface in own.items())
            lines.append(f"{name}: {named or 'not known'}")
            chosen += own.values()
        if any(_is_recorded(choices[name]["setting"], self._facts[name]) for name in self._names):
            summary = "A job must take its interface from `installkit env`, as this check did"
            self._output.note(warning("interface-recorded", summary))
        for name, text in self._network.faults_of(choices, "").items():
            summary = f"{name}: {text}. The ranks met all the same, but another job's may not"
            self._output.note(warning("interface-dead", summary))
        self._output.report.facts["interface"] = lines
        return list(dict.fromkeys(chosen))


def _is_recorded(setting: str, facts: Message) -> bool:
    """Whether a rank had its interface only from what an earlier check recorded."""
    return setting in facts["recorded"].values() and setting not in facts["settings"].values()
