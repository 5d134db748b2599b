"""A CUDA toolkit or a compiler for a host that has none that suits: into the cache, with no root and no driver."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from installkit.build.tools import unpack_tools
from installkit.diagnose.failures import diagnose_failure
from installkit.host.search import Search, first_file, glob, is_executable
from installkit.model.errors import StepError, TransientError
from installkit.model.versions import release
from installkit.steps.base import Step
from installkit.steps.context import Context
from installkit.toolchain.compiler import CompilerNeeds
from installkit.toolchain.cuda import ToolkitNeeds

_CONDA_GCC_MAJORS = range(8, 15)
_CONDA_NETWORK_FAULTS = (
    "Download error",
    "CondaHTTPError",
    "HTTP 50",
    "Timeout was reached",
    "ConnectionError",
)


@dataclass(frozen=True)
class Provision:
    name: str  # of its folder in the cache
    title: str
    size: str
    obstacle: Callable[[], str]  # why it cannot be fetched, if it cannot
    fill: Callable[[Path], object]


def toolkit_in(folder: Path) -> Path:
    return next(iter(glob(folder, "site/nvidia/cu*/bin/nvcc")), folder / "bin/nvcc").parent.parent


def toolkit_requirement(context: Context, cuda: str) -> str:
    """Through cuda-toolkit, because nvcc's own wheel leaves the parts that it needs unpinned."""
    pinned = [
        found.version
        for found in context.installed.get("cuda-toolkit", ())
        if found.version.startswith(f"{cuda}.")
    ]
    return f"cuda-toolkit[nvcc,cccl,profiler]=={pinned[0] if pinned else f'{cuda}.*'}"


def cuda_provision(step: Step, needs: ToolkitNeeds) -> Provision | None:
    """The very CUDA that torch was built with. Before 12, neither PyPI nor conda-forge has an nvcc."""
    cuda, context = needs.torch.cuda, step.context
    if release(cuda) >= (13,):
        requirement = toolkit_requirement(context, cuda)

        def obstacle() -> str:
            missing = context.supply.shortfall([requirement], {}) if context.options.offline else []
            return f"the wheelhouse lacks {', '.join(missing)}" if missing else ""

        def fill(folder: Path) -> None:
            unpack_tools(
                list(context.supply.gather(step, [requirement], {}).wheels.values()),
                folder,
                context.target,
            )

        return Provision(
            f"cuda-{cuda}", f"CUDA {cuda} from NVIDIA's wheels", "about 280 MB", obstacle, fill
        )
    if release(cuda) < (12,):
        return None
    packages = [
        f"cuda-version={cuda}",
        "cuda-nvcc-impl",
        "cuda-cudart-dev",
        "cuda-cccl",
        "cuda-profiler-api",
    ]
    # pip's torch brings the maths libraries and their headers; conda's does not.
    whole = needs.torch.folder and not first_file(
        context.host.search.nvidia_wheel_dirs("include"), "cublas_v2.h"
    )
    packages += (
        ["libcublas-dev", "libcusparse-dev", "libcusolver-dev", "libcurand-dev"] if whole else []
    )
    name, size = (f"cuda-{cuda}-whole", "about 2 GB") if whole else (f"cuda-{cuda}", "about 500 MB")
    return Provision(
        name,
        f"CUDA {cuda} from conda-forge",
        size,
        partial(_conda_obstacle, step),
        partial(_conda_create, step, packages),
    )


def compiler_provision(step: Step, needs: CompilerNeeds) -> Provision | None:
    majors = [major for major in needs.suitable_majors() if major in _CONDA_GCC_MAJORS]
    if not majors:
        return None
    major = min(majors, key=lambda major: abs(major - 12))
    machine = os.uname().machine
    platform = "linux-64" if machine == "x86_64" else f"linux-{machine}"

    def fill(folder: Path) -> None:
        _conda_create(step, [f"gxx_impl_{platform}={major}"], folder / "conda")
        (folder / "bin").mkdir()
        flags = shlex.join(_host_sysroot_flags(step.context.host.search))
        for name in ("gcc", "g++"):
            real = shlex.quote(str(folder / f"conda/bin/{machine}-conda-linux-gnu-{name}"))
            (folder / "bin" / name).write_text(f'#!/bin/sh\nexec {real} {flags} "$@"\n')
            (folder / "bin" / name).chmod(0o755)

    return Provision(
        f"gcc-{major}",
        f"gcc {major} from conda-forge",
        "about 700 MB",
        partial(_conda_obstacle, step),
        fill,
    )


def _host_sysroot_flags(search: Search) -> list[str]:
    """conda's gcc sees only its own C library, and so neither the host's MPI nor Debian's Python headers."""
    start_file = first_file(search.library_dirs(), "crti.o")
    if not start_file or not (search.root / "usr/include/stdlib.h").exists():
        return []
    flags = ["--sysroot=/", f"-B{start_file.parent}", f"-Wl,-rpath-link,{start_file.parent}"]
    # That folder is then searched before a library's own RUNPATH, and may hold older copies of what it needs.
    flags.append("-Wl,--allow-shlib-undefined")
    return flags + [
        f"-idirafter{folder}"
        for folder in search.matching(f"usr/include/{os.uname().machine}-linux-gnu")
    ]


def _conda(search: Search) -> Path | None:
    named = [Path(search.env[name]) for name in ("MAMBA_EXE", "CONDA_EXE") if search.env.get(name)]
    on_path = [path for name in ("micromamba", "mamba", "conda") for path in search.on_path(name)]
    return next(filter(is_executable, [*on_path, *named]), None)


def _conda_obstacle(step: Step) -> str:
    if step.context.options.offline:
        return "this apply is offline"
    return (
        "" if _conda(step.context.host.search) else "there is no micromamba, mamba or conda on PATH"
    )


def _conda_create(step: Step, packages: Sequence[str], folder: Path) -> None:
    context = step.context
    command = [
        str(_conda(context.host.search)),
        "create",
        "--yes",
        "--quiet",
        "--prefix",
        str(folder),
    ]
    env = {
        **context.env,
        "CONDA_PKGS_DIRS": str(context.supply.downloads / "conda"),
        "CONDA_REGISTER_ENVS": "false",
    }
    outcome = step.log.run(
        [*command, "--override-channels", "--channel", "conda-forge", *packages],
        env=env,
        timeout=3600,
    )
    if not outcome.ok:
        summary = f"conda-forge's {', '.join(packages)} could not be installed"
        kind = (
            TransientError
            if any(fault in outcome.output for fault in _CONDA_NETWORK_FAULTS)
            else StepError
        )
        raise kind(summary, diagnose_failure(summary, outcome))
