"""Limits, folders and interfaces that a launch depends on."""

from __future__ import annotations

import os
import resource
import shutil
from collections.abc import Iterator
from pathlib import Path

from installkit.engine.doctor.patient import Patient
from installkit.host.search import text_of
from installkit.model.findings import Finding, Severity
from installkit.model.wording import size
from installkit.steps.jit_cache import extensions_root, leftovers
from installkit.target.interpreter import can_write

_SHARED_MEMORY_BYTES = 256_000_000  # Docker's default is 64 MB
_TEMPORARY_BYTES = 1_000_000_000
_LOCKED_BYTES = 64 << 20


def room(patient: Patient) -> Iterator[Finding]:
    shared, temporary = patient.search.root / "dev/shm", patient.env.get("TMPDIR") or "/tmp"
    if shared.is_dir() and (free := shutil.disk_usage(shared).free) < _SHARED_MEMORY_BYTES:
        severity: Severity = "warning" if patient.host.gpus.present else "info"
        yield patient.finding("shm-too-small", severity, [f"/dev/shm has {size(free)} free"])
    if os.path.isdir(temporary) and (free := shutil.disk_usage(temporary).free) < _TEMPORARY_BYTES:
        yield patient.finding("disk-or-tmp-full", "warning", [f"{temporary} has {size(free)} free"])


def locked_memory(patient: Patient) -> Iterator[Finding]:
    limit = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0]
    if patient.search.matching("dev/infiniband/uverbs*") and 0 <= limit <= _LOCKED_BYTES:
        yield patient.finding(
            "memlock-limit",
            "warning",
            [f"there is InfiniBand, and the limit is {limit // 1024} kB"],
        )


def interface(patient: Patient) -> Iterator[Finding]:
    """NCCL reads a list of prefixes; `=` makes them exact names, and `^` turns the list round."""
    stated = patient.env.get("NCCL_SOCKET_IFNAME", "")
    present = [path.name for path in patient.search.matching("sys/class/net/*")]
    names, exact = stated.lstrip("^=").split(","), stated.lstrip("^").startswith("=")
    listed = [
        one
        for one in present
        if any(one == name if exact else one.startswith(name) for name in names)
    ]
    if stated and present and len(listed) == (len(present) if stated.startswith("^") else 0):
        evidence = [f"NCCL_SOCKET_IFNAME={stated} leaves none of {', '.join(present)}"]
        yield patient.finding("nccl-wrong-interface", "error", evidence)


def jit_cache(patient: Patient) -> Iterator[Finding]:
    yield from leftovers(patient.env, None)
    root = extensions_root(patient.env)
    if (patient.version("deepspeed") or "TORCH_EXTENSIONS_DIR" in patient.env) and not can_write(
        root
    ):
        severity = "warning" if "TORCH_EXTENSIONS_DIR" in patient.env else patient.build_severity
        yield patient.finding("jit-cache-not-writable", severity, [str(root)])


def triton_cache(patient: Patient) -> Iterator[Finding]:
    folder = Path(
        patient.env.get("TRITON_CACHE_DIR") or f"{patient.env.get('HOME', '')}/.triton"
    ).resolve()
    mounts = [
        line.split()[1:3] for line in text_of(patient.search.root / "proc/mounts").splitlines()
    ]
    holders = sorted(
        mount for mount in mounts if len(mount) == 2 and folder.is_relative_to(mount[0])
    )
    if (
        patient.version("deepspeed")
        and patient.version("triton")
        and holders
        and holders[-1][1].startswith("nfs")
    ):
        yield patient.finding(
            "triton-cache-on-nfs", "warning", [f"{folder} is on {holders[-1][1]}"]
        )


CHECKS = (room, locked_memory, interface, jit_cache, triton_cache)
