"""The class behind each kind of step."""

from __future__ import annotations

from installkit.steps.base import Step
from installkit.steps.build import BuildStep
from installkit.steps.compiler import CompilerStep
from installkit.steps.cuda import CudaStep
from installkit.steps.frameworks import FrameworksStep
from installkit.steps.mpi import MpiStep
from installkit.steps.nccl import NcclStep
from installkit.steps.run import RunStep
from installkit.steps.torch import TorchStep

KINDS: dict[str, type[Step]] = {
    "run": RunStep,
    "frameworks": FrameworksStep,
    "torch": TorchStep,
    "compiler": CompilerStep,
    "cuda": CudaStep,
    "nccl": NcclStep,
    "mpi": MpiStep,
    "build": BuildStep,
}
