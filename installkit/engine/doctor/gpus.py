"""The driver and the GPUs, against torch."""

from __future__ import annotations

from collections.abc import Iterator

from installkit.engine.doctor.patient import Patient
from installkit.host.nccl import TORCH_OWN, find_nccls
from installkit.host.search import text_of
from installkit.model.findings import Finding
from installkit.model.versions import release
from installkit.toolchain.driver import driver_findings, unusable_gpu


def driver(patient: Patient) -> Iterator[Finding]:
    gpus, torch = patient.host.gpus, patient.torch
    if gpus.problem:
        yield unusable_gpu(gpus.problem)
    if gpus.devices and torch and torch.cuda:
        yield from driver_findings(gpus.driver, torch.cuda)
    elif gpus.devices and torch:
        yield patient.finding(
            "torch-cpu-only", "warning", [f"{torch}, on a host with {gpus.devices[0].name}"]
        )


def architectures(patient: Patient) -> Iterator[Finding]:
    torch, named = (
        patient.torch,
        patient.env.get("TORCH_CUDA_ARCH_LIST") or patient.context.recorded("cuda.archs"),
    )
    if (
        torch
        and torch.cuda
        and not patient.host.gpus.present
        and not named
        and patient.build_severity == "warning"
    ):
        yield patient.finding(
            "no-gpu-visible-at-build", "info", ["no GPU, and no TORCH_CUDA_ARCH_LIST"]
        )


def nccl(patient: Patient) -> Iterator[Finding]:
    cuda = patient.torch.cuda if patient.torch else ""
    if not cuda:
        return
    wheels = [name for name in patient.context.installed if name.startswith("nvidia-nccl-cu")]
    if len(wheels) > 1:
        yield patient.finding(
            "nccl-older-than-torch", "warning", [f"{' and '.join(wheels)} write the same files"]
        )
    for found in find_nccls(patient.search):
        if (
            found.origin not in (TORCH_OWN, "installed")
            and found.cuda
            and release(found.cuda)[0] != release(cuda)[0]
        ):
            yield patient.finding(
                "nccl-built-for-other-cuda",
                "warning",
                [str(found)],
                nccl_cuda=found.cuda,
                torch_cuda=cuda,
            )


def peer_to_peer(patient: Patient) -> Iterator[Finding]:
    """Only root can read the ACS bits; anyone can see an IOMMU that translates."""
    if len(patient.host.gpus.devices) < 2 or patient.env.get("NCCL_P2P_DISABLE") == "1":
        return
    groups = patient.search.matching("sys/bus/pci/drivers/nvidia/*/iommu_group/type")
    if any(text_of(group).startswith("DMA") for group in groups):
        yield patient.finding(
            "nccl-p2p-hang", "info", ["an IOMMU translates the GPUs' addresses, so this may happen"]
        )


CHECKS = (driver, architectures, nccl, peer_to_peer)
