"""Findings about hosts: why one was not reached, how it differs, and what it reported."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from installkit.cluster.blame import odd_ones_out
from installkit.core.findings import Finding
from installkit.core.process.channel import Message
from installkit.core.wording import abbreviate
from installkit.diagnose.findings import error, warning

Faults = Mapping[str, Sequence[Finding]]  # by host
_WHY_UNREACHED = {
    r"Permission denied[ ,][ (]|authentication fail": (
        "host-refuses-key",
        "it wants a password, or does not take your key",
    ),
    r"Host key verification failed": ("host-refuses-key", "its host key is unknown, or is new"),
    r"pam_slurm": ("host-refuses-key", "it admits only those with a job on it; use --slurm"),
    r"Could not resolve": ("host-unreachable", "its name does not resolve"),
    r"connect to host|timed out|Connection (closed|reset|refused)": (
        "host-unreachable",
        "it is down, or has no sshd",
    ),
    r"python[\w.]*\W?: (No such file|(command )?not found|Command not found)": (
        "host-cannot-start",
        "it lacks the environment",
    ),
    r"(?i)error|not found|No such file|exceeded": ("host-cannot-start", "the check cannot start"),
}


class AtFault(Exception):
    """A step has found these hosts at fault. With none, it was a lost connection that ended it."""

    def __init__(self, faults: Faults) -> None:
        super().__init__()
        self.faults = faults


def unreached(output: str, *, has_spoken: bool, is_lost: bool) -> Finding:
    """Return the finding for a host that cannot be reached.

    `output` is that of the command which was to reach the host.
    """
    evidence = output.split("\n")[-3:] if output else []
    for pattern, (id, summary) in _WHY_UNREACHED.items():
        if is_lost and not has_spoken and re.search(pattern, output):
            return error(id, summary, evidence)
    summary = "the connection to it ended" if is_lost else "it did not answer in time"
    return error("host-unreachable", summary, evidence)


def differences(facts: Mapping[str, Message], kind: str) -> Faults:
    """Return a finding for each fact in which a host differs from most.

    `kind` is must_match, which gives errors, or should_match.
    """
    found, finding = defaultdict(list), error if kind == "must_match" else warning
    for key in next(iter(facts.values()), {}).get(kind, ()):
        values = {name: own[kind][key] for name, own in facts.items()}
        usual, odd = odd_ones_out(values)
        others = abbreviate([name for name in values if name not in odd])
        for name in odd:
            summary = f"{key} is {values[name] or 'absent'}, and {usual or 'absent'} on {others}"
            found[name].append(finding("host-differs", summary))
    return found


def other_packages(facts: Mapping[str, Message]) -> Faults:
    """Return one warning for each host whose other packages are not those of most."""
    lines = defaultdict(list)
    for package in sorted({package for own in facts.values() for package in own["packages"]}):
        versions = {name: own["packages"].get(package, "") for name, own in facts.items()}
        usual, odd = odd_ones_out(versions)
        for name in odd:
            lines[name].append(f"{package} {versions[name] or 'absent'}, not {usual or 'absent'}")
    return {
        name: [warning("host-differs", f"it has {abbreviate(own, 4, '; ')}")]
        for name, own in lines.items()
    }


def findings_in(report: Message, severity: str) -> list[Finding]:
    failed = [step for step in report["steps"] if step["status"] == "failed"]
    logs = [f"its log: {step['log']}" for step in failed if step["log"]]
    found = [Finding(**stated) for stated in report["findings"] if stated["severity"] == severity]
    found = [
        replace(one, remedy=f"{one.remedy} On that host:".strip()) if one.commands else one
        for one in found
    ]
    return [replace(one, evidence=[*one.evidence, *logs]) for one in found[:1]] + found[1:]


def merged(faults: Faults) -> list[Finding]:
    """Return each finding once, with the hosts that have it before its summary."""
    hosts = defaultdict(list)
    first: dict[tuple[str, str], Finding] = {}
    for name, findings in faults.items():
        for finding in findings:
            hosts[finding.id, finding.summary].append(name)
            first.setdefault((finding.id, finding.summary), finding)
    return [
        replace(one, summary=f"{abbreviate(hosts[key], 6)}: {one.summary}")
        for key, one in first.items()
    ]
