"""How a job's ranks would be started on these hosts: by srun, or by the recipe's launcher."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from installkit.cluster.connections import Connections
from installkit.cluster.faults import Faults, unreached
from installkit.cluster.hosts import Remote, one_step
from installkit.cluster.rendezvous import Ending, Member, Starter
from installkit.core.process.channel import Message
from installkit.core.process.run import Outcome
from installkit.diagnose.failures import diagnose_failure
from installkit.diagnose.findings import error
from installkit.recipe.recipe import Recipe
from installkit.recipe.spelling import upstream_prefixes

FORWARDED = ("NCCL_", "GLOO_", "UCX_", "FI_")  # the shell's settings of the network
_FOR_LAUNCHERS = ("PDSH_", "OMPI_MCA_", "PRTE_MCA_", "HYDRA_", "I_MPI_", "MASTER_ADDR")
_NOISE = re.compile(r"^\s|^-*$|^Traceback|\[(INFO|WARNING)\]|Warning:")  # in a launcher's output
_MOST_LINES = 8


def srun_starter(members: Sequence[Member]) -> Starter:
    """One step for all, as a network such as Slingshot lets only the tasks of a step talk."""
    argv = one_step([member.name for member in members], os.environ)
    return Starter(members[0].name, dict(os.environ), argv)


def head_of(hosts: Sequence[Remote]) -> Remote:
    """Return where the user would run the launcher: here if this is a host, else on the first."""
    return next((host for host in hosts if host.is_local), hosts[0])


def why_no_launcher(hosts: Sequence[Remote], facts: Mapping[str, Message]) -> str:
    """Say why no launcher could start a job on the hosts in the way that they are named."""
    if len({one["machine"] for one in facts.values()}) < max(len(hosts), 2):
        return "it needs two machines or more, each named once"
    if own := [host.name for host in hosts if not host.login]:
        return f"{own[0]} is reached by a command of its own, and a launcher has only ssh"
    if len({host.port for host in hosts if not host.is_local}) > 1:
        return "the hosts have different ssh ports, and a launcher takes only one"
    return ""


def launcher_starter(
    name: str, hosts: Sequence[Remote], recipe: Recipe, seconds: float, members: Sequence[Member]
) -> Starter:
    prefixes = (*_FOR_LAUNCHERS, *upstream_prefixes(recipe.variable_files))
    env = {name: text for name, text in os.environ.items() if name.startswith(prefixes)}
    slots = (f"{host.login}:{member.ranks}" for host, member in zip(hosts, members))
    env |= {
        "PROOF_HOSTS": ",".join(slots),
        "PROOF_SSH_PORT": str(max(host.port for host in hosts) or ""),
        "PROOF_SECONDS": str(int(seconds)),
    }
    return Starter(head_of(hosts).name, env, launcher=name)


def launcher_faults(
    name: str, ending: Ending, hosts: Sequence[Remote], connections: Connections, seconds: float
) -> Faults:
    """Say why the launcher did not start a rank on every host."""
    head, port = head_of(hosts), max(host.port for host in hosts)
    logins = {host.name: host.login for host in hosts if host.name in ending.absent}
    request = {head.name: {"logins": logins, "port": port}}
    refusals = connections.ask("ssh", request, seconds).get(head.name, {})
    # Some launchers start the head's own ranks without ssh.
    if len(refusals) > 1 or "ssh" not in ending.starter_output:
        refusals.pop(head.name, None)
    faults = {}
    for host, output in refusals.items():
        why = unreached(output, has_spoken=False, is_lost=True)
        summary = f"{head.name} cannot ssh to it, as the launcher must: {why.summary}"
        login = f"ssh {f'-p {port} ' if port else ''}{logins[host]} true"
        remedy = (
            f"On {head.name}, `{login}` must work and ask nothing. Put the key and any options in "
            "~/.ssh/config there. If your job is started in another way, give --no-launcher."
        )
        faults[host] = [error("launcher-ssh-fails", summary, why.evidence, remedy=remedy)]
    return faults or starter_faults(name, ending, head.name)


def starter_faults(name: str, ending: Ending, head: str) -> Faults:
    """Blame the hosts on which no rank began, or the head if none began anywhere."""
    at_head = not ending.choices and not ending.faults
    summary = f"{name}, run here, started no rank" if at_head else f"{name} started no rank on it"
    outcome = Outcome(1, ending.starter_output)
    *causes, last = diagnose_failure(summary, outcome, "launcher-fails")
    lines = (line[:300] for line in outcome.output.split("\n") if not _NOISE.search(line))
    last = replace(last, evidence=list(dict.fromkeys(lines))[:_MOST_LINES])
    return {host: [last, *causes] for host in ([head] if at_head else ending.absent)}
