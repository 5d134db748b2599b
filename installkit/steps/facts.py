"""The value of each fact that a recipe may use. A fact that does not apply is `none`."""

from __future__ import annotations

from installkit.recipe.facts import NEEDS_STEP, family
from installkit.steps.choosing import ChoosingStep
from installkit.steps.compiler import CompilerStep
from installkit.steps.context import Context
from installkit.steps.cuda import CudaStep
from installkit.steps.frameworks import FrameworksStep
from installkit.steps.mpi import MpiStep, implied_mpi_step
from installkit.steps.nccl import NcclStep
from installkit.steps.torch import device_of, torch_of

_CHOSEN_BY: dict[str, type[ChoosingStep]] = {
    "compiler": CompilerStep,
    "cpu": CompilerStep,
    "cuda": CudaStep,
    "nccl": NcclStep,
    "mpi": MpiStep,
}


def fact(context: Context, name: str) -> str:
    if kind := _CHOSEN_BY.get(family(name)):
        step = (
            implied_mpi_step(context)
            if kind is MpiStep and not context.all_of(MpiStep)
            else context.active(kind)
        )
        return step.fact(name) if step else "none"
    if NEEDS_STEP.get(family(name)) == "frameworks":
        frameworks = context.active(FrameworksStep)
        return frameworks.fact(name) if frameworks else "none"
    if name == "torch.device":
        return device_of(context)
    if family(name) == "torch":
        torch = torch_of(context)
        if not torch:
            return "none"
        values = {
            "torch.version": torch.version,
            "torch.cuda": torch.cuda or "none",
            "torch.cxx_standard": torch.cxx_standard,
            "torch.cxx11_abi": int(torch.cxx11_abi),
            "torch.dir": torch.folder or f"{context.target.scheme['platlib']}/torch",
        }
        return str(values[name])
    if name == "gpu.count":
        return str(len(context.host.gpus.devices))
    if name == "jobs":
        return str(context.jobs)
    target = context.target
    places = {
        "python": target.python,
        "python.prefix": target.prefix,
        "python.include": target.headers,
    }
    return str({**places, "python.version": target.version}.get(name, "none"))
