"""The stack on one screen."""

from __future__ import annotations

from collections import Counter

from installkit.engine.doctor.patient import Patient
from installkit.host.nccl import find_nccls
from installkit.host.resources import find_resources
from installkit.model.secrets import redact
from installkit.model.wording import size
from installkit.toolchain.cpu import LEVELS


def _package(patient: Patient, package: str) -> list[str]:
    probe = patient.probes.get(package)
    if not probe:
        return []
    facts = probe.facts
    details = (
        [f"CUDA {patient.torch.cuda}"]
        if package == "torch" and patient.torch and patient.torch.cuda
        else []
    )
    details += [
        *facts.get("extensions", ()),
        *facts.get("controllers", ()),
        *(["nccl"] * facts.get("nccl", False)),
    ]
    details += [op + " (broken)" * bool(error) for op, error in facts.get("ops", {}).items()]
    details += [facts["mpi"]] if package == "mpi4py" and facts.get("mpi") else []
    details += [] if probe.outcome.ok else ["does not work"]
    return [patient.version(package) + (f": {', '.join(details)}" if details else "")]


def overview(patient: Patient) -> dict[str, list[str]]:
    host, resources = patient.host, find_resources(patient.search.root)
    cpu = LEVELS[host.cpu.level - 1] if host.cpu.level else host.cpu.machine
    gpus = Counter(f"{gpu.name} ({gpu.arch})" for gpu in host.gpus.devices)
    default = patient.toolkit.home.resolve() if patient.toolkit else None
    rows = {
        "system": [
            f"{host.system.name}, glibc {host.system.glibc}, {resources.cores} cores ({cpu}), {size(resources.memory)}"
        ],
        "python": [f"{patient.target.version} ({patient.target.python})"],
        "gpus": [f"{count} x {name}" for name, count in gpus.items()]
        or ["unusable"] * bool(host.gpus.problem),
        "driver": [host.gpus.driver] * bool(host.gpus.driver),
        "toolkits": [
            f"{found}{', the default' * (found.home == default)}"
            for found in host.toolkits
            if found.version
        ],
        "compilers": [str(found) for found in host.compilers if not found.problem],
        "nccl": [str(found) for found in find_nccls(patient.search, default) if found.version],
        "mpi": [str(found) for found in patient.mpis if found.kind],
    }
    for package in patient.packages:
        rows.setdefault(package, _package(patient, package))
    return {name: list(map(redact, dict.fromkeys(values))) for name, values in rows.items()}
