"""The choice of CUDA toolkit: torch's major version, with code for the wanted GPUs."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from installkit.diagnose.findings import error
from installkit.host.cuda import Toolkit
from installkit.host.system import System
from installkit.host.torch import Torch
from installkit.model.actions import Shell
from installkit.model.findings import Finding
from installkit.model.records import dataclass
from installkit.model.versions import release, satisfies
from installkit.toolchain.archs import base_arch
from installkit.toolchain.choice import Choice, Objection, sift


@dataclass(frozen=True)
class ToolkitNeeds:
    torch: Torch
    archs: Sequence[str]
    limits: str = ""

    def object_to(self, toolkit: Toolkit) -> Objection | None:
        if toolkit.problem:
            return Objection(toolkit.cause, toolkit.problem)
        if release(toolkit.version)[0] != release(self.torch.cuda)[0]:
            reason = f"{self.torch} was built with CUDA {self.torch.cuda}"
            return Objection("cuda-torch-mismatch", reason)
        if not satisfies(toolkit.version, self.limits):
            return Objection("cuda-torch-mismatch", f"the recipe needs CUDA {self.limits}")
        for arch in map(base_arch, self.archs):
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
    """Prefer a toolkit with a usable gcc, then one named by a variable, then torch's minor."""

    def rank(toolkit: Toolkit) -> tuple[bool, bool, int]:
        distance = abs(release(toolkit.version)[1] - release(needs.torch.cuda)[1])
        return not has_compiler(toolkit), not toolkit.origin.startswith("$"), distance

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
    cuda = needs.torch.cuda
    if cause in ("cuda-arch-unsupported", "nvcc-too-old-for-gpu"):
        return error(
            cause,
            f"No CUDA {release(cuda)[0]} toolkit here can build for {', '.join(needs.archs)}",
            choice.passed_over,
            remedy="Name architectures that it has with --set cuda_archs=, "
            "or use a torch and a toolkit that know these GPUs.",
        )
    commands = [
        f"sh cuda_{cuda}.*_linux.run --silent --toolkit --toolkitpath=$HOME/cuda-{cuda}",
        *system.install_commands("cuda", cuda.replace(".", "-")),
    ]
    return error(
        cause,
        f"No usable CUDA {release(cuda)[0]} toolkit, which {needs.torch} needs for building",
        choice.passed_over
        or ["no nvcc was found; the driver and torch's own libraries do not include one"],
        remedy=f"Install the CUDA {cuda} toolkit without its driver, and name it with "
        "--set cuda_home=DIR. NVIDIA's runfile (developer.nvidia.com/cuda-toolkit-archive) "
        "needs no root; the package needs NVIDIA's repository.",
        actions=[Shell(command) for command in commands],
    )
