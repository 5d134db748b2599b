"""The facts that a recipe may use in `${...}` and `when`, beside its own variables."""

from __future__ import annotations

from enum import Enum


class Role(Enum):
    IDENTITY = "a change makes an install invalid"
    TOOL = "a change picks another cached wheel, and leaves an install alone"
    PLACE = "it does not shape the binary"


FACTS = {
    "python": Role.PLACE,
    "python.prefix": Role.PLACE,
    "python.include": Role.PLACE,
    "python.scripts": Role.PLACE,
    "python.version": Role.IDENTITY,
    "gpu.count": Role.TOOL,
    "gpu.oldest_arch": Role.IDENTITY,
    "gpu.newest_arch": Role.IDENTITY,  # of those that a build is for
    "jobs": Role.PLACE,
    "torch.version": Role.IDENTITY,
    "torch.cuda": Role.IDENTITY,
    "torch.device": Role.IDENTITY,
    "torch.cxx_standard": Role.IDENTITY,
    "torch.cxx11_abi": Role.IDENTITY,
    "torch.dir": Role.PLACE,
    "frameworks.pytorch": Role.IDENTITY,
    "frameworks.names": Role.IDENTITY,
    "compiler.version": Role.TOOL,
    "compiler.cxx": Role.PLACE,
    "compiler.cc": Role.PLACE,
    "cpu.level": Role.IDENTITY,
    "cpu.flags": Role.IDENTITY,
    "cuda.version": Role.TOOL,
    "cuda.home": Role.PLACE,
    "cuda.archs": Role.IDENTITY,
    "cuda.arch_numbers": Role.IDENTITY,
    "nccl.version": Role.TOOL,
    "nccl.home": Role.PLACE,
    "mpi": Role.IDENTITY,
    "mpi.major": Role.IDENTITY,
    "mpi.version": Role.TOOL,
    "mpi.on_loader_path": Role.TOOL,
    "mpi.home": Role.PLACE,
    "mpi.launcher": Role.PLACE,
    "mpi.cxx": Role.PLACE,
    "mpi.cc": Role.PLACE,
    "package.name": Role.PLACE,
    "package.folder": Role.PLACE,
    "package.config": Role.PLACE,
    "package.source": Role.PLACE,
    "package.version": Role.IDENTITY,
    "package.ops": Role.IDENTITY,
    "proof.mpi": Role.PLACE,
    "proof.mpi_library": Role.PLACE,
}
# These have no value unless the recipe has a step that chooses them.
NEEDS_STEP = {
    "compiler": "compiler",
    "cpu": "compiler",
    "cuda": "cuda",
    "nccl": "nccl",
    "frameworks": "frameworks",
}
BUILT = "built."  # followed by any key of a receipt's facts
INSTALLED = "installed."  # followed by a package's name
ONLY_IN_PROOFS = (BUILT, "proof.")


def family(fact: str) -> str:
    return fact.partition(".")[0]


def role(name: str) -> Role:
    """Return the role of a fact that the loader has accepted."""
    if name.startswith((BUILT, INSTALLED)):
        return Role.PLACE
    if name not in FACTS and name.endswith(".version"):  # a framework's
        return Role.IDENTITY
    return FACTS[name]
