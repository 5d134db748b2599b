"""The choice of CUDA toolkit: the framework's major version, with code for the wanted GPUs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Union

from installkit.core.actions import Shell
from installkit.core.findings import Finding
from installkit.core.records import dataclass
from installkit.core.versions import release, satisfies
from installkit.diagnose.findings import error
from installkit.host.cuda import Toolkit
from installkit.host.system import System
from installkit.host.torch import Torch
from installkit.toolchain.archs import base_arch, nearest_known, ordered, without_ptx
from installkit.toolchain.choice import Choice, Objection, sift


@dataclass(frozen=True)
class GpuFramework:
    """A framework other than torch, with the CUDA libraries that it takes from NVIDIA's wheels."""

    name: str
    version: str
    cuda: str
    folder: Path | None = None  # None for one that is yet to be installed

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


CudaUser = Union[Torch, GpuFramework]


@dataclass(frozen=True)
class ToolkitNeeds:
    framework: CudaUser
    archs: Sequence[str]
    limits: str = ""
    takes_nearest_archs: bool = False  # an earlier minor's code will do, as 10.0 does for 10.3
    # By package, the versions among which it lets the toolkit's minor differ from torch's.
    mixable: Sequence[tuple[str, str]] = ()

    def archs_for(self, toolkit: Toolkit) -> list[str]:
        """Return what this toolkit would be told to compile."""
        if not self.takes_nearest_archs:
            return list(self.archs)
        return ordered(nearest_known(arch, toolkit.archs) for arch in self.archs)

    def object_to(self, toolkit: Toolkit) -> Objection | None:
        if toolkit.problem:
            return Objection(toolkit.cause, toolkit.problem)
        if release(toolkit.version)[0] != release(self.framework.cuda)[0]:
            reason = f"{self.framework} was built with CUDA {self.framework.cuda}"
            return Objection("cuda-torch-mismatch", reason)
        if not satisfies(toolkit.version, self.limits):
            return Objection("cuda-torch-mismatch", f"the recipe needs CUDA {self.limits}")
        for package, limits in self.mixable:
            versions = {toolkit.version, self.framework.cuda}
            if len(versions) > 1 and not all(satisfies(one, limits) for one in versions):
                reason = f"{package} does not accept it with a torch for CUDA {self.framework.cuda}"
                return Objection("cuda-torch-mismatch", reason)
        for arch in map(base_arch, self.archs_for(toolkit)):
            if toolkit.archs and arch not in toolkit.archs:
                too_new = release(arch) > release(toolkit.archs[-1])
                reason = f"its nvcc cannot build for {arch}, only for {', '.join(toolkit.archs)}"
                cause = "nvcc-too-old-for-gpu" if too_new else "cuda-arch-unsupported"
                return Objection(cause, reason)
        return None


def choose_toolkit(
    toolkits: Sequence[Toolkit],
    needs: ToolkitNeeds,
    has_compiler: Callable[[Toolkit], bool] = lambda _: True,
) -> Choice[Toolkit]:
    """Return the suitable toolkits in order of preference, and the rejected ones.

    Prefer a usable gcc, then the exact architectures, then a variable, then torch's minor.
    """

    def rank(toolkit: Toolkit) -> tuple[bool, bool, bool, int]:
        is_exact = set(needs.archs_for(toolkit)) == set(needs.archs)
        distance = abs(release(toolkit.version)[1] - release(needs.framework.cuda)[1])
        return not has_compiler(toolkit), not is_exact, not toolkit.origin.startswith("$"), distance

    choice = sift(toolkits, needs.object_to)
    return Choice(sorted(choice.suitable, key=rank), choice.rejected)


def no_toolkit(choice: Choice[Toolkit], needs: ToolkitNeeds, system: System) -> Finding:
    cause = choice.cause(
        "cuda-arch-unsupported",
        "nvcc-too-old-for-gpu",
        "cuda-dev-headers-missing",
        "cuda-libs-not-on-link-path",
        "cuda-torch-mismatch",
        "cuda-home-malformed",
        "cuda-home-without-nvcc",
        otherwise="cuda-toolkit-missing",
    )
    cuda = needs.framework.cuda
    if cause in ("cuda-arch-unsupported", "nvcc-too-old-for-gpu"):
        archs = ", ".join(map(without_ptx, needs.archs))
        return error(
            cause,
            f"No CUDA {release(cuda)[0]} toolkit here can build for {archs}",
            choice.passed_over,
            remedy="Name architectures that it has with --set cuda_archs=, "
            "or use a torch and a toolkit that know these GPUs.",
        )
    commands = [
        f"sh cuda_{cuda}.*_linux.run --silent --toolkit --toolkitpath=$HOME/cuda-{cuda}",
        *system.install_commands("cuda", cuda.replace(".", "-")),
    ]
    remedy = (
        f"Install the CUDA {cuda} toolkit without its driver, and name it with "
        "--set cuda_home=DIR. NVIDIA's runfile (developer.nvidia.com/cuda-toolkit-archive) "
        "needs no root; the package needs NVIDIA's repository."
    )
    if (11, 3) <= release(cuda) < (12,):  # the channel's labels start at 11.3
        channel = f"nvidia/label/cuda-{cuda}.0"
        remedy += f" NVIDIA's conda channel, {channel}, has it too, and needs no root."
        commands.append(f"conda create --prefix $HOME/cuda-{cuda} --channel {channel} cuda")
    return error(
        cause,
        f"No usable CUDA {release(cuda)[0]} toolkit, which {needs.framework} needs for building",
        choice.passed_over
        or ["no nvcc was found; the driver and torch's own libraries do not include one"],
        remedy=remedy,
        actions=[Shell(command) for command in commands],
    )
