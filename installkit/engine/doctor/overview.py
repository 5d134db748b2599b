"""The stack on one screen."""

from __future__ import annotations

from collections import Counter

from installkit.engine.doctor.inspection import Inspection
from installkit.host.nccl import find_nccls
from installkit.host.resources import find_resources
from installkit.model.secrets import redact
from installkit.model.wording import size
from installkit.toolchain.cpu import LEVELS


def overview(inspection: Inspection) -> dict[str, list[str]]:
    host = inspection.host
    default = inspection.toolkit.home.resolve() if inspection.toolkit else None
    rows = {
        "system": [_system(inspection)],
        "python": [f"{inspection.target.version} ({inspection.target.python})"],
        "gpus": _gpus(inspection),
        "driver": [host.gpus.driver] if host.gpus.driver else [],
        "toolkits": [
            f"{found}, the default" if found.home == default else str(found)
            for found in host.toolkits
            if found.version
        ],
        "compilers": [str(found) for found in host.compilers if not found.problem],
        "nccl": [str(found) for found in find_nccls(inspection.search, default) if found.version],
        "mpi": [str(found) for found in inspection.mpis if found.kind],
    }
    for package in inspection.packages:
        rows.setdefault(package, _package(inspection, package))
    return {name: list(map(redact, dict.fromkeys(values))) for name, values in rows.items()}


def _system(inspection: Inspection) -> str:
    system, cpu = inspection.host.system, inspection.host.cpu
    resources = find_resources(inspection.search.root)
    cores = f"{resources.cores} cores ({LEVELS[cpu.level - 1] if cpu.level else cpu.machine})"
    return f"{system.name}, glibc {system.glibc}, {cores}, {size(resources.memory)}"


def _gpus(inspection: Inspection) -> list[str]:
    gpus = inspection.host.gpus
    if gpus.problem and not gpus.devices:
        return ["unusable"]
    counts = Counter(f"{gpu.name} ({gpu.arch})" for gpu in gpus.devices)
    return [f"{count} x {name}" for name, count in counts.items()]


def _package(inspection: Inspection, package: str) -> list[str]:
    version = inspection.version(package)
    if not version:
        return []
    result = inspection.results[package]
    details = list(result.fact("details") or ())
    if package == "torch" and inspection.torch and inspection.torch.cuda:
        details.append(f"CUDA {inspection.torch.cuda}")
    if not result.outcome.ok:
        details.append("does not work")
    return [f"{version}: {', '.join(details)}" if details else version]
