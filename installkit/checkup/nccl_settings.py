"""NCCL's settings, in the shell and in its files, against this host."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from installkit.checkup.inspection import Inspection
from installkit.core.actions import Shell
from installkit.core.findings import Finding, Severity
from installkit.diagnose.findings import error, warning
from installkit.host.fabric import INFINIBAND, find_adapters
from installkit.host.nccl import configured, interfaces_named
from installkit.host.search import text_of


def _settings(inspection: Inspection) -> dict[str, str]:
    in_files = {name: value for name, (value, _) in configured(inspection.search).items()}
    return {**in_files, **inspection.env}


def _leaves_none(stated: str, present: Sequence[str]) -> bool:
    return bool(stated and present) and not interfaces_named(stated, present)


def interfaces(inspection: Inspection) -> Iterator[Finding]:
    settings = _settings(inspection)
    present = [path.name for path in inspection.search.matching("sys/class/net/*")]
    there = ", ".join(present)
    if _leaves_none(stated := settings.get("NCCL_SOCKET_IFNAME", ""), present):
        evidence = [f"NCCL_SOCKET_IFNAME={stated} leaves none of {there}"]
        yield inspection.finding("nccl-wrong-interface", "error", evidence)
    if (stated := settings.get("GLOO_SOCKET_IFNAME", "")) and _leaves_none(f"={stated}", present):
        summary = f"GLOO_SOCKET_IFNAME={stated} names none of {there}"
        remedy, unset = "Gloo takes an interface's whole name.", Shell("unset GLOO_SOCKET_IFNAME")
        yield error("nccl-wrong-interface", summary, remedy=remedy, actions=[unset])


def infiniband(inspection: Inspection) -> Iterator[Finding]:
    settings = _settings(inspection)
    adapters = [one.name for one in find_adapters(inspection.search) if one.fabric == INFINIBAND]
    if settings.get("NCCL_NET", "").upper() == "IB" and settings.get("NCCL_IB_DISABLE") == "1":
        yield warning("nccl-setting-unfit", "NCCL_NET=IB asks for what NCCL_IB_DISABLE=1 forbids")
    if not inspection.host.gpus.present:  # a login node has the settings of the GPU nodes
        return
    if _leaves_none(stated := settings.get("NCCL_IB_HCA", ""), adapters):
        yield warning(
            "nccl-setting-unfit", f"NCCL_IB_HCA={stated} leaves none of {', '.join(adapters)}"
        )
    if adapters and settings.get("NCCL_IB_DISABLE") == "1":
        yield warning(
            "nccl-setting-unfit", "NCCL_IB_DISABLE=1 keeps NCCL from this host's InfiniBand"
        )
    if not adapters and settings.get("NCCL_NET", "").upper() == "IB":
        yield warning("nccl-setting-unfit", "NCCL_NET=IB, and this host has no InfiniBand")


def topology_files(inspection: Inspection) -> Iterator[Finding]:
    count, settings = len(inspection.host.gpus.devices), _settings(inspection)
    for name in filter(settings.get, ("NCCL_GRAPH_FILE", "NCCL_TOPO_FILE")) if count else ():
        path = settings[name]
        described = len(set(re.findall(r'<gpu dev="(\w+)"', text_of(Path(path)))))
        severity: Severity = "warning"
        if not os.path.isfile(path):
            about = "which does not exist"
        elif name == "NCCL_GRAPH_FILE" and described != count:
            about = f"which is for {described} GPUs, where {count} are visible"
        else:
            severity, about = "info", "which is right only on the type of machine that it came with"
        yield inspection.finding("nccl-stale-graph-file", severity, [f"{name}={path}, {about}"])


CHECKS = (interfaces, infiniband, topology_files)
