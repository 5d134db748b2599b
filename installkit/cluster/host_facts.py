"""The agent's knowledge of its own host: what is installed there, its GPUs and its network."""

from __future__ import annotations

import contextlib
import os
import re
from pathlib import Path

from installkit.cluster.interfaces import find_interfaces
from installkit.commands.remedies import builds_of
from installkit.commands.session import Request, Session, open_session
from installkit.core import digest
from installkit.core.process.channel import Message
from installkit.core.report import Report
from installkit.environment import activation
from installkit.environment.snapshot import Snapshot
from installkit.host.fabric import find_adapters
from installkit.host.gpu_use import GpuUse, find_use
from installkit.host.nccl import configured
from installkit.host.search import text_of
from installkit.planning.inputs import Mode, Options
from installkit.recipe.recipe import Recipe

# These inputs of a build may differ between hosts that work together.
_OF_THE_HOST = re.compile(
    r"cuda_archs|cpu features|torch build|machine|editable|edits|\$|build of "
)


def inspecting(recipe: Recipe, python: Path) -> contextlib.AbstractContextManager[Session]:
    options = Options(Mode.INSPECT)
    return open_session(Request(recipe, python), options, Report("verify"), keeps_logs=False)


def gpus_of(snapshot: Snapshot) -> list[GpuUse]:
    built_for_gpus = any("cuda.archs" in one.facts for one in snapshot.receipts.values())
    has_cuda = snapshot.torch.cuda if snapshot.torch else built_for_gpus
    return find_use(snapshot.host.gpus.devices, snapshot.host.search) if has_cuda else []


def describe_host(recipe: Recipe, python: Path) -> Message:
    with inspecting(recipe, python) as session:
        snapshot = session.snapshot()
    torch, search, gpus = snapshot.torch, snapshot.host.search, gpus_of(snapshot)
    must_match = {"Python": snapshot.target.short_version, "torch": torch.version if torch else ""}
    must_match["the GPU"] = "usable" if gpus else ""
    should_match = {
        "Python's release": snapshot.target.version,
        "the driver": snapshot.host.gpus.driver,
    }
    for package in builds_of(recipe):
        present, receipt = snapshot.installed.get(package), snapshot.receipts.get(package)
        must_match[package] = present[0].version if present else ""
        inputs = dict(receipt.inputs) if receipt else {}
        inputs["ops"] = receipt.facts.get("ops", "") if receipt else ""
        for name in ("ops", "mpi"):
            should_match[f"{package}'s {name}"] = inputs.pop(name, "")
        shared = {name: text for name, text in inputs.items() if not _OF_THE_HOST.match(name)}
        should_match[f"{package}'s build"] = digest.of_data(shared)[:8] if receipt else ""
    recorded = activation.host_env(snapshot.target).get(os.uname().nodename, {})
    return {
        "must_match": must_match,
        "should_match": should_match,
        "packages": {name: found[0].version for name, found in snapshot.installed.items()},
        "gpus": [use.uuid for use in gpus],
        "free_gpus": [use.uuid for use in gpus if use.room],
        "interfaces": find_interfaces(),
        "settings": {name: text for name, text in os.environ.items() if "SOCKET_IFNAME" in name},
        "recorded": {name: text for name, text in recorded.items() if "SOCKET_IFNAME" in name},
        "nccl_conf": configured(search).get("NCCL_SOCKET_IFNAME", ("", "")),
        "fabrics": sorted({adapter.fabric for adapter in find_adapters(search) if adapter.is_up}),
        "machine": text_of(Path("/proc/sys/kernel/random/boot_id"))
        + os.readlink("/proc/self/ns/net"),
    }
