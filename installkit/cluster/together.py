"""Run the ranks of all the hosts as a job would, and find the host and the cause if they fail."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NoReturn

from installkit.cluster import blame, rendezvous, starters
from installkit.cluster.connections import Connections
from installkit.cluster.faults import AtFault, merged
from installkit.cluster.hosts import Remote
from installkit.cluster.network import Network, forcing
from installkit.cluster.rendezvous import Ending, Member, Start
from installkit.commands.services import Output
from installkit.core.actions import Shell
from installkit.core.process.channel import Message
from installkit.core.process.run import Outcome
from installkit.diagnose.failures import diagnose_failure
from installkit.diagnose.findings import error, warning
from installkit.recipe.recipe import Recipe

_SECONDS_FOR_A_CAUSE = 10  # once ranks have failed, those that look for the cause wait no longer


class Together:
    """The ranks choose their network as a job's do. One is forced only to find a remedy."""

    def __init__(
        self,
        hosts: Sequence[Remote],
        members: Sequence[Member],
        network: Network,
        connections: Connections,
        output: Output,
        start: Start,
    ) -> None:
        self._hosts, self._members, self._network = hosts, members, network
        self._connections, self._output, self._start = connections, output, start
        self._settings_file = ""  # from which a launcher that has run takes the ranks' variables

    def open_receptions(self) -> None:
        request = {"token": os.urandom(8).hex()}
        requests = {member.name: request for member in self._members}
        self._connections.send("reception", requests)
        answers = self._connections.answers(list(requests), self._start.seconds)
        for name, answer in answers.items():
            if failure := answer.get("failure"):
                raise AtFault({name: [error("host-cannot-start", failure["error"]["message"])]})

    def expect(self, launchers: Sequence[Message], *, are_tried: bool) -> None:
        """Where each of the job's launchers finds an interface that works, do as they do.

        Without them NCCL chooses for itself. torch's Gloo is no part of such a job either way.
        """
        picks = bool(launchers) and all(one["picks_interface"] for one in launchers)
        is_forced = picks and (are_tried or not self._members[0].gpus)
        self._start = replace(self._start, is_forced=is_forced)

    def launch(self, launcher: Message, recipe: Recipe, has_torch: bool) -> Ending:
        """Run a proof under its own launcher. Later ranks get the settings that this gave."""
        name, seconds = launcher["name"], self._start.seconds
        starter = partial(starters.launcher_starter, name, self._hosts, recipe, seconds)
        ending = self._meet(replace(self._start, starter=starter, is_forced=False))
        if ending.absent and not self._connections.lost:
            faults = starters.launcher_faults(name, ending, self._hosts, self._connections, seconds)
            raise AtFault(faults)
        if not launcher["picks_interface"]:
            self._settings_file = launcher["settings_file"] or name
            meeting_places = (one["meeting"] for one in ending.choices.values())
            self._start = replace(self._start, address=next(meeting_places, ""))
        if not ending.result:
            if has_torch and not launcher["picks_interface"] and not self._connections.lost:
                self._output.emit("notice", "launcher", f"{name} failed; looking at its network")
                if not (again := self._meet(self._briefly())).result:
                    self._explain(again, "launcher")
            self._blame_ranks(ending)
        return ending

    def prove(self) -> Ending:
        ending = self._meet(self._start)
        if not ending.result and self._provision_interface(ending):
            ending = self._meet(self._start)
        if not ending.result:
            self._explain(ending, "together")
        return ending

    def _meet(self, start: Start) -> Ending:
        return rendezvous.meet(self._connections, self._members, start)

    def _briefly(self) -> Start:
        seconds = min(self._start.seconds, _SECONDS_FOR_A_CAUSE)
        return replace(self._start, seconds=seconds, with_scripts=False)

    def _network_faults(self, ending: Ending) -> dict[str, str]:
        if ending.has_met:
            return {}
        return self._network.faults_of(ending.choices, self._settings_file)

    def _provision_interface(self, ending: Ending) -> bool:
        """Record the interfaces at once where a provisioner has given each host's address."""
        is_stated = all(host.address is not None for host in self._hosts)
        has_setting = any(choice["setting"] for choice in ending.choices.values())
        if not is_stated or has_setting or not (faults := self._network_faults(ending)):
            return False
        if not self._record():
            return False
        notes = {name: [warning("interface-recorded", text)] for name, text in faults.items()}
        self._output.note(*merged(notes))
        return True

    def _explain(self, ending: Ending, step: str) -> NoReturn:
        if self._connections.lost:
            raise AtFault({})
        if ending.absent and self._start.starter:
            raise AtFault(starters.starter_faults("srun", ending, self._members[0].name))
        faults = self._network_faults(ending)
        if not faults:
            self._check_meeting_place()
        if faults or not (ending.has_met or ending.faults or self._start.is_forced):
            self._output.emit("notice", step, "the ranks cannot meet; trying another interface")
            remedy, actions = self._remedy()
            if remedy and not faults:  # it is not known what they chose, or why that fails
                why = f"{ending.stuck}, on the interface that they choose"
                faults = {member.name: why for member in self._members}
            if faults:
                dead = partial(error, "interface-dead", remedy=remedy, actions=actions)
                raise AtFault({name: [dead(text)] for name, text in faults.items()})
        if not ending.faults and len(self._members) > 2:
            self._output.emit("notice", step, f"{ending.stuck}; trying fewer hosts")
            pairs = rendezvous.failing_pairs(self._connections, self._members, self._briefly())
            blamed = dict.fromkeys(blame.behind_failed_pairs(pairs), f"with it, {ending.stuck}")
            ending = replace(ending, faults=blamed)
        self._blame_ranks(ending)

    def _check_meeting_place(self) -> None:
        first, address = self._members[0], self._start.address
        interface = self._network.interface_with(first.name, address)
        if interface and interface not in self._network.usable(first.name):
            summary = (
                f"the launcher has the ranks meet at {address} ({interface}), "
                "which the other hosts do not all reach"
            )
            remedy = (
                f"Give the launcher {first.address} as the master's address. "
                "This check does so if you set MASTER_ADDR."
            )
            actions = [Shell(f"export MASTER_ADDR={first.address}")]
            finding = error("interface-dead", summary, remedy=remedy, actions=actions)
            raise AtFault({first.name: [finding]})

    def _blame_ranks(self, ending: Ending) -> NoReturn:
        findings, everyone = {}, [member.name for member in self._members]
        for name, text in (ending.faults or dict.fromkeys(everyone, ending.stuck)).items():
            fallback = "rank-hangs" if re.search("hangs? in|has stopped", text) else "rank-failed"
            *causes, last = diagnose_failure(text, Outcome(0, text), fallback)
            findings[name] = [replace(last, evidence=()), *causes]
        raise AtFault(findings)

    def _remedy(self) -> tuple[str | None, list[Shell]]:
        """Offer the interfaces that the hosts answer on, if the ranks can meet there."""
        if not self._meet(replace(self._briefly(), is_forced=True, address="")).result:
            return None, []
        names = list(dict.fromkeys(member.interface for member in self._members))
        lines = [f"{name}={text}" for name, text in forcing(names[0]).items()]
        remedy = f"The ranks do meet on {' and '.join(names)}."
        if self._settings_file and len(names) == 1:
            remedy += f" Set that in {self._settings_file}, in the folder that the job starts from."
            return remedy, [_setting_in(self._settings_file, lines)]
        if self._settings_file:
            return f"{remedy} Set {' and '.join(forcing(''))} in each host's login script.", []
        if self._record():
            remedy += " That is now recorded for each host: `installkit env` and `exec` set it."
            remedy += " To forget it, delete .installkit/hosts/ in the environment."
        return remedy, [Shell(shlex.join(["export", *lines]))] if len(names) == 1 else []

    def _record(self) -> bool:
        """Record each member's interface where `env` finds it, and return whether all could."""
        requests: Mapping[str, Message] = {
            member.name: {"env": forcing(member.interface)} for member in self._members
        }
        answers = self._connections.ask("record", requests, self._start.seconds)
        recorded = [answers.get(name, {}).get("recorded") for name in requests]
        self._output.report.changed |= any(recorded)
        return all(recorded)


def _setting_in(file: str, lines: Sequence[str]) -> Shell:
    """Return a command that puts these in the place of the file's own lines on interfaces."""
    others = f"grep -s -v _SOCKET_IFNAME= {shlex.quote(file)}"
    new = shlex.quote(f"{file}.new")
    printing = shlex.join(["printf", "%s\\n", *lines])
    return Shell(f"({others}; {printing}) > {new} && mv {new} {shlex.quote(file)}")
