"""Which interfaces join the hosts, and whether the one that a job's ranks chose is among them."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence

from installkit.cluster.blame import behind_failed_pairs
from installkit.cluster.connections import Connections
from installkit.cluster.hosts import Remote
from installkit.core.process.channel import Message
from installkit.core.records import dataclass
from installkit.host.nccl import interfaces_named

NCCL_VARIABLE, GLOO_VARIABLE = "NCCL_SOCKET_IFNAME", "GLOO_SOCKET_IFNAME"
_PEERS = 8  # that each host calls
_LAST_RESORTS = ("docker", "virbr")


def forcing(interface: str) -> dict[str, str]:
    """Return the variables that make NCCL and Gloo take this interface."""
    return {NCCL_VARIABLE: f"={interface}", GLOO_VARIABLE: interface}


@dataclass(frozen=True)
class Network:
    facts: Mapping[str, Message]  # by host
    unanswered: Sequence[tuple[str, str, str]]  # a caller, the host it called, and the interface
    is_one_machine: bool = False

    def address(self, host: str, interface: str) -> str:
        return str(self.facts[host]["interfaces"][interface]["address"])

    def interface_with(self, host: str, address: str) -> str:
        if address.startswith("127."):
            return "lo"
        own = self.facts[host]["interfaces"]
        return next((one for one in own if own[one]["address"] == address), "")

    def usable(self, host: str) -> list[str]:
        """Return the interfaces on which the others reach this host, the likeliest first."""
        if self.is_one_machine:
            return ["lo"]
        dead = {interface for _, called, interface in self.unanswered if called == host}
        names = [one for one in self.facts[host]["interfaces"] if one not in {"lo", *dead}]
        return sorted(names, key=lambda one: (one.startswith(_LAST_RESORTS), one[:2] != "ib"))

    def working(self, hosts: Sequence[Remote]) -> dict[str, str]:
        """Return an interface for each host that has one: its stated one, or one that all have."""
        usable = {host.name: self.usable(host.name) for host in hosts}
        common = [
            one for one in usable[hosts[0].name] if all(one in own for own in usable.values())
        ]
        found = {}
        for host in (host for host in hosts if usable[host.name]):
            own = usable[host.name]
            stated = [one for one in own if self.address(host.name, one) == host.address]
            found[host.name] = (stated or common or own)[0]
        return found

    def cut_off(self) -> dict[str, str]:
        """Say which hosts are at fault, where some have no interface that the others reach."""
        if all(map(self.usable, self.facts)):
            return {}
        likeliest = {name: Network(self.facts, ()).usable(name) for name in self.facts}
        if bare := [name for name, own in likeliest.items() if not own]:
            return dict.fromkeys(bare, "it has no interface that is up and has an IPv4 address")
        return self._dead_ends({name: own[0] for name, own in likeliest.items()})

    def faults_of(self, choices: Mapping[str, Message], recorded_in: str) -> dict[str, str]:
        """Say where the ranks took an interface that cannot work, and what made them take it.

        `choices` has what each host's first rank told. `recorded_in` names a launcher's settings.
        """
        faults, chosen = {}, {}
        for name, choice in choices.items():
            library, usable = choice["library"], self.usable(name)
            dead = [
                one for one in choice["addresses"] if self.interface_with(name, one) not in usable
            ]
            address = next(iter([*dead, *choice["addresses"]]), "")
            stated, setting = self._setting(name, choice, recorded_in)
            present = list(self.facts[name]["interfaces"])
            selection = stated if library == "NCCL" else f"={stated}"
            if stated and not address and not interfaces_named(selection, present):
                faults[name] = f"{setting} names none of its interfaces: {', '.join(present)}"
            elif address.startswith("127.") and not self.is_one_machine:
                by_default = "it takes the address of the host's name, or else loopback"
                why = f"{setting} chose that" if setting else by_default
                faults[name] = f"{library} listens on {address}, which no other host reaches; {why}"
            elif interface := self.interface_with(name, address):
                chosen[name] = interface
        for name, text in self._dead_ends(chosen).items():
            setting = self._setting(name, choices[name], recorded_in)[1]
            faults[name] = f"{text}; {setting or choices[name]['library']} chose it"
        return faults

    def unfit_for_nccl(self, host: str) -> str:
        """Say why this host's nccl.conf would stop a job on GPUs, if it would."""
        stated, file = self.facts[host]["nccl_conf"]
        named = interfaces_named(stated, list(self.facts[host]["interfaces"]))
        if not stated or set(named) & set(self.usable(host)) or (named and self.is_one_machine):
            return ""
        return f"{NCCL_VARIABLE}={stated} in {file} names no interface that the other hosts reach"

    def _setting(self, host: str, choice: Message, recorded_in: str) -> tuple[str, str]:
        """Return the setting that the library went by, and a description with its origin."""
        facts, stated = self.facts[host], choice["setting"]
        variable = NCCL_VARIABLE if choice["library"] == "NCCL" else GLOO_VARIABLE
        if not stated and choice["library"] == "NCCL":
            stated, origin = facts["nccl_conf"]
            took = [self.interface_with(host, address) for address in choice["addresses"]]
            if took and not interfaces_named(stated, took):  # NCCL did not read that file
                stated = ""
        elif stated == facts["recorded"].get(variable):
            origin = "an earlier check's record"
        elif stated == os.environ.get(variable):
            origin = "your shell"
        else:
            origin = f"{recorded_in} or its login scripts" if recorded_in else "its login scripts"
        return stated, f"{variable}={stated} (from {origin})" if stated else ""

    def _dead_ends(self, chosen: Mapping[str, str]) -> dict[str, str]:
        """Return the fewest hosts that account for the calls which failed on these interfaces."""
        failed = [(a, b) for a, b, interface in self.unanswered if chosen.get(b) == interface]
        own = {name: self.facts[name]["interfaces"][one] for name, one in chosen.items()}
        unplugged = [name for name in own if not own[name]["has_link"]]
        # A host that reaches the others and is not reached has a wrong address.
        only_called = {called for _, called in failed} - {caller for caller, _ in failed}
        blamed = behind_failed_pairs(failed, unplugged or only_called)
        named = {name: f"{chosen[name]} ({own[name]['address']})" for name in own if name in blamed}
        return {
            name: f"its interface {text} does not lead to the other hosts"
            for name, text in named.items()
        }


def survey(connections: Connections, facts: Mapping[str, Message], seconds: float) -> Network:
    """Have each host call its peers on every interface that they have."""
    is_one_machine = len({one["machine"] for one in facts.values()}) == 1
    names, address = list(facts), "127.0.0.1" if is_one_machine else ""
    tokens = {name: os.urandom(8).hex() for name in names}
    listening = {name: {"token": token, "address": address} for name, token in tokens.items()}
    answers = connections.ask("listen", listening, seconds)

    def target(peer: str, interface: str) -> tuple[str, int, str]:
        own_address = facts[peer]["interfaces"][interface]["address"]
        return address or own_address, answers[peer]["port"], tokens[peer]

    calls, requests = {}, {}
    for number, caller in enumerate(names):
        peers = [one for one in (*names[number + 1 :], *names[:number])[:_PEERS] if one in answers]
        calls[caller] = [(peer, one) for peer in peers for one in facts[peer]["interfaces"]]
        requests[caller] = {"targets": [target(*call) for call in calls[caller]]}
    unanswered = [
        (caller, peer, interface)
        for caller, answer in connections.ask("call", requests, seconds).items()
        for (peer, interface), answered in zip(calls[caller], answer["answers"])
        if not answered
    ]
    return Network(facts, unanswered, is_one_machine)
