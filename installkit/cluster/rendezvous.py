"""Start ranks on the hosts, and watch them until all have finished or one is at fault."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import field, replace

from installkit.cluster import blame
from installkit.cluster.blame import RankState
from installkit.cluster.connections import Connections
from installkit.cluster.network import forcing
from installkit.core.errors import refusal
from installkit.core.process.channel import Message
from installkit.core.process.run import KEPT_CHARACTERS
from installkit.core.records import dataclass
from installkit.diagnose.findings import error

_SECONDS_FOR_VICTIMS = 2  # to hear from the rank that died first
_FIRST_COLLECTIVE = 3  # the stage after importing and meeting
_LONGER_FOR_ALL = 4  # ranks that all import at once may all be slow


@dataclass(frozen=True)
class Member:
    """One host's part in a rendezvous."""

    name: str
    interface: str  # one on which the others reach it; the ranks take it only if they are forced to
    address: str
    gpus: Sequence[str]  # a rank takes each; with none, one rank takes the CPU

    @property
    def ranks(self) -> int:
        return len(self.gpus) or 1


@dataclass(frozen=True)
class Starter:
    """What starts the ranks in place of the agents: srun, or the launcher of a recipe's proof."""

    head: str  # the host that runs it
    env: Mapping[str, str]
    argv: Sequence[str] = ()  # srun's
    launcher: str = ""  # the proof's name


@dataclass(frozen=True)
class Start:
    """How ranks are started."""

    seconds: float  # for which one may keep the others waiting
    port: int = 0
    address: str = ""  # where they meet, if a launcher has chosen that
    starter: Callable[[Sequence[Member]], Starter] | None = None
    with_scripts: bool = True
    is_forced: bool = False  # onto each member's interface


@dataclass(frozen=True)
class Ending:
    result: Message = field(default_factory=dict)  # if all finished
    faults: Mapping[str, str] = field(default_factory=dict)  # by host
    stuck: str = ""  # why they failed, where no rank stands out
    choices: Mapping[str, Message] = field(default_factory=dict)  # of the network, by host
    absent: Sequence[str] = ()  # the hosts on which no rank began
    starter_output: str = ""
    has_met: bool = False  # a collective has succeeded, so the fault is not the choice of network


def meet(connections: Connections, members: Sequence[Member], start: Start) -> Ending:
    first, sizes = members[0], [member.ranks for member in members]
    found = connections.ask("port", {first.name: {"wanted": start.port}}, start.seconds)
    if first.name not in found:
        return Ending(faults={first.name: "it has stopped answering"})
    if not (port := str(found[first.name]["port"] or "")):
        raise refusal(error("port-taken", f"{first.name}: port {start.port} is taken"))
    starter = start.starter(members) if start.starter else None
    shared = {
        "attempt": os.urandom(4).hex() if starter else "",
        "launcher": starter.launcher if starter else "",
        "all_ranks": sum(sizes),
        "with_scripts": start.with_scripts,
    }
    requests: dict[str, Message] = {}
    for number, member in enumerate(members):
        env = _variables(members, number, start, port, is_launched=bool(shared["launcher"]))
        own = {"ranks": member.ranks, "gpus": member.gpus, "first_rank": sum(sizes[:number])}
        requests[member.name] = {**shared, **own, "env": env}
    if starter:
        requests[starter.head]["starter"] = {
            "argv": starter.argv,
            "env": {**starter.env, "PROOF_PORT": port},
            "folder": os.getcwd(),
            "attempt": shared["attempt"],
        }
    connections.send("ranks", requests)
    watch = _Watch([member.name for member in members for _ in range(member.ranks)])
    ending = watch.until_the_end(connections, start.seconds)
    connections.send("nothing", {name: {} for name in requests})
    return ending


def _variables(
    members: Sequence[Member], number: int, start: Start, port: str, *, is_launched: bool
) -> dict[str, str]:
    """Return what is added to the environment of one member's ranks."""
    member, gpus = members[number], [gpu for one in members for gpu in one.gpus]
    device = "cuda" if member.gpus else "cpu"
    env = {"PROOF_DEVICE": device, "PROOF_GROUP_DEVICE": device}
    if len(set(gpus)) < len(gpus):  # NCCL refuses two ranks of one host on one GPU
        env["NCCL_HOSTID"] = member.name
    if is_launched:
        return {**env, "PROOF_LAUNCHED": "yes"}
    env |= {
        "MASTER_ADDR": start.address or members[0].address,
        "MASTER_PORT": port,
        "WORLD_SIZE": str(sum(one.ranks for one in members)),
        "GROUP_RANK": str(number),
        "LOCAL_WORLD_SIZE": str(member.ranks),
        "PROOF_RANKS_BY_HOST": ",".join(str(one.ranks) for one in members),
        "PROOF_INTERFACE": member.interface,
    }
    return {**env, **forcing(member.interface)} if start.is_forced else env


class _Watch:
    """What the ranks and their starter have told so far."""

    def __init__(self, host_of: Sequence[str]) -> None:
        self._host_of, self._moved = host_of, time.monotonic()
        self._states = dict.fromkeys(range(len(host_of)), RankState(heard=self._moved))
        self._results: dict[int, Message] = {}
        self._choices: dict[str, Message] = {}
        self._failed_at = float("inf")
        self._starter_output = self._starter_ending = ""

    def until_the_end(self, connections: Connections, seconds: float) -> Ending:
        ending = None
        while not ending:
            for name, message in connections.receive():
                if "failure" in message.get("answer", {}):
                    return Ending(faults={name: message["answer"]["failure"]["error"]["message"]})
                self._hear(name, message)
            if lost := connections.lost.intersection(self._host_of):
                return Ending(stuck=f"the connection to {min(lost)} ended")
            ending = self._judge(seconds)
        began = {self._host_of[rank] for rank, state in self._states.items() if state.stage}
        absent = [name for name in dict.fromkeys(self._host_of) if name not in began]
        has_met = any(state.stage > _FIRST_COLLECTIVE for state in self._states.values())
        return replace(
            ending,
            choices=self._choices,
            absent=absent,
            starter_output=self._starter_output,
            has_met=has_met,
        )

    def _hear(self, host: str, message: Message) -> None:
        now = time.monotonic()
        if len(self._starter_output) < KEPT_CHARACTERS:
            self._starter_output += message.get("starter_output", "")
        self._starter_ending = message.get("starter_ending", self._starter_ending)
        if "error" in message or "starter_ending" in message:
            self._failed_at = min(self._failed_at, now)
        if "rank" not in message:
            return
        rank = message["rank"]
        if message.get("stage", 0) > self._states[rank].stage:
            self._moved = now
        self._states[rank] = self._states[rank].after(message, now)
        if "choice" in message:
            self._choices[host] = message["choice"]
        if "result" in message:
            self._results[rank] = message["result"]

    def _judge(self, seconds: float) -> Ending | None:
        states, now = self._states, time.monotonic()
        if len(self._results) == len(states):
            # A launcher numbers the ranks in its own order, and one of them writes the summary.
            return Ending(max(self._results.values(), key=lambda one: len(str(one["summaries"]))))
        all_import = all(state.stage <= 1 for state in states.values())
        if now > self._failed_at + _SECONDS_FOR_VICTIMS:
            ranks = blame.failed_ranks(states)
            errors = (state.error for state in states.values() if state.error)
            stuck = next(errors, f"what starts the ranks {self._starter_ending}")
        elif now > self._moved + seconds * (_LONGER_FOR_ALL if all_import else 1):
            ranks = blame.hanging_ranks(states, now)
            stuck = f"all the ranks hang in {states[0].doing}"
        else:
            return None
        faults = {
            self._host_of[rank]: f"its rank {rank} {text}"
            for rank, text in sorted(ranks.items(), reverse=True)
        }
        stands_out = 0 < len(faults) < len(set(self._host_of))
        return Ending(faults=faults if stands_out else {}, stuck=stuck)


def failing_pairs(
    connections: Connections, members: Sequence[Member], start: Start
) -> list[tuple[str, str]]:
    """Find the hosts that cannot meet a neighbour. The group is halved while a half fails."""
    start = replace(start, port=0, address="", with_scripts=False)

    def fails(group: Sequence[Member]) -> bool:
        return not meet(connections, group, start).result

    while len(members) > 3:
        middle = len(members) // 2
        halves = (members[:middle], members[middle:], members[middle - 1 : middle + 1])
        if not (half := next(filter(fails, halves), None)):
            return []
        others = [member for member in members if member not in half]
        members = [*half, others[0]] if len(half) == 2 else half
    pairs = zip(members, [*members[1:], members[0]])
    return [(a.name, b.name) for a, b in pairs if fails([a, b])]
